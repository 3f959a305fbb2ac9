"""Deciding which column is which: by the caller's word, then by name, then by position."""

import re
from collections.abc import Mapping

from recsys_spark.errors import InputError, option
from recsys_spark.ingest.numbers import is_number
from recsys_spark.ingest.options import ReadOptions
from recsys_spark.ingest.raw import Column, RawTable
from recsys_spark.ingest.times import is_plainly_time, looks_like_date, looks_like_time
from recsys_spark.ingest.vocabulary import SPELLINGS, Role, best_named, is_known, simplified

_SIDES: tuple[Role, Role] = ("user", "item")
_VALUES: tuple[Role, ...] = ("rating", "time", "event")
_NAMED_AS_ID = re.compile(r"[\W_](?i:id)$|[a-z](Id|ID)$")
_NAMED_AS_TIME = re.compile(r"time|date|stamp|(?:ed|^)(?:at|on)$|^day$|^when$")
_NOT_OF_THE_ROW = re.compile("birth|dob|releas|publi|sign|regist|join|expir|launch|since|first|last")


class ColumnMapping:
    """The columns of one table, as they are given their roles."""

    def __init__(self, table: RawTable, chosen: Mapping[Role, str | None], prefix: str = "") -> None:
        self.table = table
        self.found: dict[Role, Column] = {}
        self._prefix = prefix
        self._settled = {role for role, choice in chosen.items() if choice is not None}
        for role, choice in chosen.items():
            if choice is not None and (choice.lower() != "none" or role in ("user", "item", "id")):
                self.found[role] = self._chosen(role, choice)

    @property
    def free(self) -> list[Column]:
        taken = set(self.found.values())
        return [column for column in self.table.columns if column not in taken]

    @property
    def unnamed(self) -> list[Column]:
        """The free columns that go by position, because the table has no header worth the name."""
        is_unnamed = all(map(_is_placeholder, self.table.columns[:2]))
        return list(filter(_is_placeholder, self.free)) if is_unnamed else []

    def columns(self, *roles: Role) -> dict[str, Column]:
        """The columns of those of the roles that have one."""
        return {role: self.found[role] for role in roles if role in self.found}

    def lacks(self, role: Role) -> bool:
        return role not in self.found and role not in self._settled

    def take_first(self, role: Role, candidates: list[Column]) -> None:
        if self.lacks(role) and candidates:
            self.found[role] = candidates[0]

    def take_by_name(self, role: Role, spellings: list[set[str]] | None = None) -> None:
        names = best_named((column.name for column in self.free), spellings or SPELLINGS[role])
        candidates = [column for column in self.free if column.name in names]
        if self.lacks(role) and len(candidates) > 1:
            raise self.question(role, f"{_listed(candidates, ' and ')} could each be the {role} column")
        self.take_first(role, candidates)

    @property
    def other_ids(self) -> list[Column]:
        """The free columns that are ids by their names, of things that we do not know."""
        return [c for c in self.free if _NAMED_AS_ID.search(c.name) and not is_known(c.name)]

    def take_id(self, role: Role, spellings: list[set[str]], alone: bool) -> None:
        """The last spellings are names and titles, which stand for ids only where nothing else could.

        With `alone`, the table is about this role only, so one id of an unknown name is it.
        """
        self.take_by_name(role, spellings[:-1])
        if not self.other_ids:
            self.take_by_name(role, spellings[-1:])
        elif alone and len(self.other_ids) == 1:
            self.take_first(role, self.other_ids)

    def require(self, role: Role, advice: str = "") -> Column:
        if role not in self.found:
            raise self.question(role, f"cannot tell which is the {role} column", advice)
        return self.found[role]

    def question(self, role: Role, problem: str, advice: str = "") -> InputError:
        table, name = self.table, self._prefix + role
        if len(table.columns) == 1 and "text" in table.form:
            sep = option(self._prefix + "sep")
            advice = f" If there should be more columns, name their separator with {sep}."
        return InputError(
            f"{table.label}: {problem}.\nIts columns are {_listed(table.columns)} ({table.form}).\n"
            f"Pass {option(name, 'NAME')}, or {option(name, 'POSITION')} counting from 1.{advice}"
        )

    def describe(self) -> str:
        parts = [f"{role} = {_listed([self.found[role]])}" for role in SPELLINGS if role in self.found]
        return ", ".join(parts) + (f"; not used: {_listed(self.free)}" if self.free else "")

    def _chosen(self, role: Role, choice: str) -> Column:
        column = find_column(self.table, choice)
        if column is None:
            raise self.question(role, f"there is no column '{choice}'")
        if column in self.found.values():
            raise self.question(role, f"the column '{choice}' cannot have two roles")
        return column


def find_column(table: RawTable, choice: str) -> Column | None:
    """The column at that position from 1, or else of that name, exactly or in another spelling."""
    if choice.isdecimal() and 1 <= int(choice) <= len(table.columns):
        return table.columns[int(choice) - 1]
    exact = [column for column in table.columns if column.name == choice]
    similar = [column for column in table.columns if simplified(column.name) == simplified(choice)]
    return next(iter(exact or similar), None)


def map_log(table: RawTable, options: ReadOptions) -> ColumnMapping:
    """User and item; and rating, time and event where the log has them."""
    chosen: dict[Role, str | None] = {role: getattr(options, role) for role in (*_SIDES, *_VALUES)}
    mapping = ColumnMapping(table, chosen | ({"rating": "none"} if options.weights else {}))
    take_user_and_item(mapping)
    for role in _VALUES:
        mapping.take_by_name(role)
    if mapping.unnamed:
        _take_the_rest_by_content(mapping, has_events=bool(options.weights))
    _take_or_ask_about_times(mapping)
    if options.weights:
        mapping.require("event")
    return mapping


def take_user_and_item(mapping: ColumnMapping) -> None:
    for role in _SIDES:
        mapping.take_id(role, SPELLINGS[role], alone=False)
    table = mapping.table
    if table.is_ragged and not table.has_header and mapping.lacks("user") and mapping.lacks("item"):
        raise InputError(
            f"{table.label} seems to have a user and then a list of their items on each line.\n"
            "That layout is not read: write a row for each pair of a user and an item.\n"
            f"If the rows are pairs already, pass {option('user')} and {option('item')}."
        )
    # Beside a known user column, an unknown name may be the item. Two unknown names could be either way.
    unknown = [c for c in table.columns[:2] if not _is_row_number(c) and not is_known(c.name)]
    others = [column for column in unknown if column in mapping.free]
    unrivalled = len(others) == 1 and set(mapping.other_ids) <= set(others)
    if unrivalled and mapping.lacks("user") != mapping.lacks("item") and len(table.columns) <= 4:
        mapping.take_first("user" if mapping.lacks("user") else "item", others)
    for side in _SIDES:
        mapping.take_first(side, [c for c in mapping.unnamed[:4] if not table.mostly(c, looks_like_date)])
    advice = _matrix_advice() if len(mapping.free) > 2 else ""
    mapping.require("user", advice)
    mapping.require("item", advice)


def take_unnamed_time(mapping: ColumnMapping) -> None:
    mapping.take_first("time", [c for c in mapping.unnamed[:8] if mapping.table.mostly(c, looks_like_time)])


def _take_the_rest_by_content(mapping: ColumnMapping, has_events: bool) -> None:
    take_unnamed_time(mapping)
    if has_events:
        mapping.take_first("event", mapping.unnamed)
    if mapping.lacks("rating") and len(mapping.unnamed) > 1:
        problem = "with no header, cannot tell which is the rating column"
        raise mapping.question("rating", problem, _matrix_advice())
    mapping.take_first("rating", mapping.unnamed)


def _take_or_ask_about_times(mapping: ColumnMapping) -> None:
    """Times under an unknown name may be those of the rows, or birthdays: only a telling name settles it."""
    if not mapping.lacks("time"):
        return
    times = [column for column in _not_ids(mapping) if mapping.table.mostly(column, is_plainly_time)]
    names = [simplified(column.name) for column in times]
    if len(times) == 1 and _NAMED_AS_TIME.search(names[0]) and not _NOT_OF_THE_ROW.search(names[0]):
        mapping.take_first("time", times)
    elif times:
        raise _unsure(mapping, "time", times)


def ask_about_numbers(mapping: ColumnMapping) -> None:
    """A column of numbers under an unknown name may be the rating, or a price: neither is assumed."""
    for column in _not_ids(mapping) if mapping.lacks("rating") else []:
        if mapping.table.mostly(column, is_number) and not mapping.table.mostly(column, is_plainly_time):
            raise _unsure(mapping, "rating", [column])


def _unsure(mapping: ColumnMapping, role: Role, candidates: list[Column]) -> InputError:
    problem = f"cannot tell whether {_listed(candidates, ' or ')} is the {role} column"
    return mapping.question(role, problem, f" If the rows have no {role}, pass {option(role, 'none')}.")


def _not_ids(mapping: ColumnMapping) -> list[Column]:
    return [c for c in mapping.free if not _is_row_number(c) and not simplified(c.name).endswith("id")]


def _matrix_advice() -> str:
    return f" For a matrix with a column per item, pass {option('wide', True)}."


def _is_placeholder(column: Column) -> bool:
    """A name that says nothing, such as `_c0`, or the `column1` of a file with no header."""
    return bool(re.fullmatch(r"(c|col|column|v|x|field|f)?\d+", simplified(column.name)))


def _is_row_number(column: Column) -> bool:
    """As pandas, R and databases export them."""
    return simplified(column.name) in ("", "unnamed0", "index", "indexlevel0", "row")


def _listed(columns: list[Column], joint: str = ", ") -> str:
    names = [repr(column.name[:40]) for column in columns[:12]]
    return joint.join(names) + (f" and {len(columns) - 12} more" if len(columns) > 12 else "")
