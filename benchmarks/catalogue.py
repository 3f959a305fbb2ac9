"""Every case by name, and the results of their last runs."""

import json
from fnmatch import fnmatchcase
from importlib import import_module
from pathlib import Path
from typing import Any

from benchmarks.trial import FOLDER, Case

Result = dict[str, Any]  # seconds, stopped, quality, bytes

CASES: dict[str, Case] = {
    name: case
    for file in sorted((Path(__file__).parent / "cases").glob("[!_]*.py"))
    for name, case in import_module(f"benchmarks.cases.{file.stem}").CASES.items()
}


def matching(patterns: list[str]) -> list[str]:
    """The names that fit these shell patterns, in the patterns' order."""
    return list(dict.fromkeys(name for pattern in patterns for name in CASES if fnmatchcase(name, pattern)))


def saved(name: str) -> dict[str, Result]:
    """By contender."""
    return json.loads(_file(name).read_text()) if _file(name).exists() else {}


def save(name: str, contender: str, result: Result) -> None:
    _file(name).parent.mkdir(parents=True, exist_ok=True)
    _file(name).write_text(json.dumps(saved(name) | {contender: result}, indent=2))


def _file(name: str) -> Path:
    return FOLDER / "results" / f"{name}.json"
