"""What may stand where a path does: `table:NAME` for the catalog, a `jdbc:` address, or a URI with options."""

import re
from collections.abc import Callable, Sequence

from recsys_spark.errors import InputError, option

CATALOG, JDBC = "table:", "jdbc:"
_PART = r'"(?:[^"]|"")+"|`(?:[^`]|``)+`|[^."`][^.]*'


def names_table(path: object) -> bool:
    return str(path).startswith((CATALOG, JDBC))


def split_query(uri: str) -> tuple[str, str]:
    """A URI, and the options that end it, as in `?region=eu`. Any other question mark is a glob's."""
    found = re.search(r"\?\w+=", uri) if ":/" in uri else None
    return (uri[: found.start()], uri[found.start() :]) if found else (uri, "")


def name_parts(name: str, fold: Callable[[str], str] = str) -> list[str]:
    """The parts of `schema.table`, without their quotes. As in SQL, `fold` sets the case of a bare word."""
    if not re.fullmatch(rf"(?:{_PART})(?:\.(?:{_PART}))*", name) or not name.isprintable():
        raise InputError(f"{name!r} is not a table's name. Write NAME or SCHEMA.NAME.")

    def unquoted(part: str) -> str:
        if part[0] in '"`':
            return part[1:-1].replace(part[0] * 2, part[0])
        return fold(part) if re.fullmatch(r"\w+", part, re.ASCII) else part

    return [unquoted(part) for part in re.findall(_PART, name)]


def options_of(path: object, pairs: str | Sequence[str]) -> dict[str, str]:
    """The KEY=VALUE options of an output, of which only a table has any."""
    pairs = [pairs] if isinstance(pairs, str) else pairs
    if pairs and not names_table(path):
        raise InputError(f"{option('out_option')} goes with an output named {CATALOG}NAME or {JDBC}…")
    if not all("=" in pair for pair in pairs):
        raise InputError(f"{option('out_option')}: write each option as KEY=VALUE.")
    return {key: value for key, _, value in (pair.partition("=") for pair in pairs)}
