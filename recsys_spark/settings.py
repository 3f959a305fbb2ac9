"""The base of every group of settings: one declaration gives the checks, the help and the TOML keys."""

import csv
import difflib
import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from dateutil.parser import isoparse
from pydantic import BaseModel, ConfigDict, ValidationError
from typing_extensions import Self

from recsys_spark.errors import InputError


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that does not exist, with the nearest one that does."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(name, choices, n=1, cutoff=0)
    hint = (
        f"The nearest is '{nearest[0]}'. Choose from: {', '.join(choices)}." if choices else "There are none."
    )
    return InputError(f"Unknown {what} '{name}'. {hint}")


def parse_iso_time(text: str) -> datetime:
    """A day, with or without a time, in ISO 8601. Python 3.10's own parser knows few of its forms."""
    if len(text) < len("YYYYMMDD"):
        raise ValueError(f"'{text}' names no day.")
    return isoparse(re.sub(r" (?=[+-])", "", text))


class Settings(BaseModel):
    """Typed and frozen. A wrong name or value raises `InputError`."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
        protected_namespaces=(),  # before 2.10, pydantic keeps every name that starts with model_ for itself
    )

    def __init__(self, **values: Any) -> None:
        for name in values.keys() - type(self).model_fields.keys():
            raise unknown(f"{self._title()} setting", name, type(self).model_fields)
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise InputError("\n".join(self._explain(problem) for problem in error.errors())) from None

    def with_settings(self, **changes: Any) -> Self:
        """A checked copy, with these settings changed."""
        return type(self)(**{name: getattr(self, name) for name in self.model_fields_set} | changes)

    @classmethod
    def _title(cls) -> str:
        return getattr(cls, "name", cls.__name__)

    @classmethod
    def _explain(cls, problem: Any) -> str:
        reason = problem["msg"].removeprefix("Value error, ")
        if not problem["loc"]:
            return f"{cls._title()}: {reason}"
        given = "" if problem["type"] == "missing" else f" (got {problem['input']!r})"
        return f"{cls._title()}: {problem['loc'][0]}: {reason}{given}"


def split_ids(given: Any) -> list[str]:
    """Each value is a line of CSV, so an id with a comma goes in quotes."""
    values = given if isinstance(given, list | tuple) else [given]
    rows = csv.reader("\n".join(map(str, values)).splitlines(), skipinitialspace=True)
    return [cell.strip() for row in rows for cell in row if cell.strip()]
