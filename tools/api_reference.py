"""docs/api.md, from the docstrings: `python -m tools.api_reference > docs/api.md`."""

import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any

import recsys_spark as rs
from recsys_spark.fitting.specs import methods

_OPENING = """# Python

This page is generated from the docstrings: `python -m tools.api_reference > docs/api.md`. It follows
`import recsys_spark as rs`. `help(rs.run)` describes each argument and gives an example."""


def api_reference() -> str:
    return (
        "\n\n".join([_OPENING, *_functions(), *_methods(), *_members(rs.Model), *_members(rs.OpenModel)])
        + "\n"
    )


def _functions() -> Iterator[str]:
    yield "## Functions"
    for name in sorted(rs.__all__):
        if inspect.isfunction(function := getattr(rs, name)):
            yield _entry(f"rs.{name}", function)


def _methods() -> Iterator[str]:
    yield "## Methods\n\nEach takes its settings as keywords, and its link gives them with its formula."
    yield ", ".join(f"[`rs.{each.__name__}`](reference.md#{name})" for name, each in methods().items()) + "."
    yield _entry("method.fit", rs.Recommender.fit)


def _members(kind: type) -> Iterator[str]:
    yield f"## {kind.__name__}\n\n{_gist(kind)}"
    for name, member in vars(kind).items():
        if not name.startswith("_") and (inspect.isfunction(member) or isinstance(member, property)):
            yield _entry(f"model.{name}", member)


def _entry(name: str, member: Callable[..., Any] | property) -> str:
    arguments = "" if isinstance(member, property) else _arguments(member)
    return f"**`{name}{arguments}`**<br>\n{_gist(member)}"


def _arguments(function: Callable[..., Any]) -> str:
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters if p.name != "self"]))


def _gist(member: object) -> str:
    """The docstring's first paragraph, and what it says is returned."""
    summary, *sections = (inspect.getdoc(member) or "").split("\n\n")
    returned = [section for section in sections if section.startswith("Returns:")]
    return re.sub(r"\s+", " ", " ".join([summary, *returned]))


if __name__ == "__main__":
    print(api_reference(), end="")
