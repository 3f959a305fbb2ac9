"""docs/reference.md, from the declarations: `python -m recsys_spark.cli.reference > docs/reference.md`."""

import inspect
from collections.abc import Iterable, Iterator

import click

from recsys_spark.cli.app import JOBS
from recsys_spark.cli.flags import parameters
from recsys_spark.fitting.specs import methods
from recsys_spark.ingest.options import ReadOptions

_OPENING = """# Jobs and settings

This page is generated from the code: `python -m recsys_spark.cli.reference > docs/reference.md`.

`spark-submit jobs/NAME.py ARGS` does what `recsys-spark NAME ARGS` does. The exit status is 0 when the job is
done, 2 when the input or the call is wrong, and 1 otherwise. In cluster mode, spark-submit
[may not pass it on](clusters.md#failures).

`--config FILE` is a TOML file that can hold every argument, and flags override it. Reading options go at its
top, a command's arguments in a table of its name, and Spark's settings in `[spark]`. Paths in it are relative
to the file. See [conf/local.toml](../conf/local.toml)."""


def reference() -> str:
    return "\n\n".join([_OPENING, *_jobs(), *_methods()]) + "\n"


def _jobs() -> Iterator[str]:
    options = {
        name: [p for p in parameters(job) if isinstance(p, click.Option)] for name, job in JOBS.items()
    }
    everywhere = set.intersection(*({option.name for option in each} for each in options.values()))
    yield "## Jobs"
    for name, job in JOBS.items():
        yield f"### {name}\n\n`{' '.join(['recsys-spark', name, *map(str.upper, job.arguments)])}`"
        yield inspect.getdoc(job) or ""
        yield _flags(
            o for o in options[name] if o.name not in everywhere and o.name not in ReadOptions.model_fields
        )
    yield "### Flags of every job"
    yield _flags(option for option in options["run"] if option.name in everywhere)
    yield "### Reading options\n\nEvery job that reads ratings takes these. See [input](input.md)."
    yield _flags(option for option in options["run"] if option.name in ReadOptions.model_fields)


def _methods() -> Iterator[str]:
    yield "## Methods\n\n`--model als:rank=64,iterations=10` is `rs.ALS(rank=64, iterations=10)` in Python."
    for name, method in methods().items():
        yield f"### {name}\n\n`rs.{method.__name__}`. {inspect.getdoc(method)}"
        fields = method.model_fields.items()
        rows = (
            [f"`{key}`", "" if f.default in (None, ()) else str(f.default), f.description]
            for key, f in fields
        )
        yield _table(["Setting", "Default", "Meaning"], rows)


def _flags(options: Iterable[click.Option]) -> str:
    rows = (
        [f"`{' '.join(filter(None, [option.opts[0], option.metavar]))}`", option.help] for option in options
    )
    return _table(["Flag", "Meaning"], rows)


def _table(header: list[str], rows: Iterable[list[str | None]]) -> str:
    cells = [
        header,
        ["---"] * len(header),
        *([(cell or "").replace("|", r"\|") for cell in row] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


if __name__ == "__main__":
    print(reference(), end="")
