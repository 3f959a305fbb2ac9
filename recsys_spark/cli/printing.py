"""Tables for a person to read, on standard output."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

from recsys_spark.store.redaction import redact

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_FIRST_ROWS = 30
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def print_rows(header: Sequence[str], rows: Sequence[Sequence[Any]], figures_from: float = math.inf) -> None:
    """Numbers to the right, and text to the left by the width that it takes on screen."""
    from rich.cells import cell_len

    lines = [list(header), *([_text(value) for value in row] for row in rows)]
    for column in range(len(header)):
        width = max(cell_len(line[column]) for line in lines)
        numeric = column >= figures_from or any(isinstance(row[column], int | float) for row in rows)
        for line in lines:
            gap = " " * (width - cell_len(line[column]))
            line[column] = gap + line[column] if numeric else line[column] + gap
    print("", *("  ".join(line).rstrip() for line in lines), sep="\n")


def print_first(frame: "DataFrame", order: Sequence[str], rows: int = _FIRST_ROWS) -> None:
    first = frame.orderBy(*order).take(rows + 1)
    print_rows(frame.columns, first[:rows])
    if len(first) > rows:
        print("…")


def deliver(frame: "DataFrame", order: Sequence[str], out: str | None, overwrite: bool) -> None:
    """Write a result to --out, with the running job's --out-option, or, without one, print its first rows."""
    from recsys_spark.store.tables import write_table

    if out is None:
        print_first(frame, order)
    else:
        job = click.get_current_context().obj
        write_table(frame, out, order=order, overwrite=overwrite, out_option=job.out_option)
        print(f"Wrote {redact(out)}")


def print_metrics(metrics: Mapping[str, dict[str, Any]], brief: bool = False) -> None:
    from recsys_spark.report.tables import comparison_tables

    for name, table in comparison_tables(metrics).items():
        if brief and name in ("well_rated", "reach"):
            continue
        rows = [[model, *(cell.text for cell in cells)] for model, cells in table.rows.items()]
        print_rows([table.title, *(heading for heading, _ in table.columns)], rows, figures_from=1)


def print_lines(lines: Sequence[str]) -> None:
    print(*map(_text, lines), sep="\n")


def _text(value: Any) -> str:
    if isinstance(value, list) and all(hasattr(each, "contribution") for each in value):
        value = ", ".join(
            f"{getattr(each, 'title', None) or each.reason} ({each.contribution:+.2f})" for each in value
        )
    if isinstance(value, float):
        return f"{value:.4f}"
    # A title must not be able to steer the terminal.
    return "" if value is None else _CONTROL.sub(" ", str(value))
