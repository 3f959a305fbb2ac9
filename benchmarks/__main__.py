"""Run cases, one contender at a time, and print their tables."""

import os
from fnmatch import fnmatchcase
from itertools import groupby

import click

from benchmarks import tables
from benchmarks.catalogue import CASES, matching, save, saved
from benchmarks.running import measure

_FAMILIES = ", ".join(dict.fromkeys(name.split("/")[0] + "/*" * ("/" in name) for name in CASES))


@click.command(epilog=f"Cases: {_FAMILIES}")
@click.argument("patterns", nargs=-1, metavar="[CASE]...")
@click.option("--reuse", type=click.Choice(["peers", "all"]), help="Take these results from the last run.")
@click.option("--only", default="*", metavar="PATTERN", help="Run only the contenders that fit.")
@click.option("--write", is_flag=True, help="Put the results into the tables of docs/benchmarks.md.")
def main(patterns: tuple[str, ...], reuse: str | None, only: str, write: bool) -> None:
    """A CASE is a name or a pattern, such as 'jobs/10m/*'. With none, it runs them all."""
    for pattern in patterns:
        if not matching([pattern]):
            raise click.BadParameter(f"No case fits '{pattern}'. There are: {_FAMILIES}.")
    names = matching(list(patterns) or ["*"])
    if "RECSYS_DATA" not in os.environ and (skipped := [name for name in names if CASES[name].needs_data]):
        click.echo(
            f"Skipped {', '.join(skipped)}: RECSYS_DATA does not name a folder of real logs.", err=True
        )
        names = [name for name in names if name not in skipped]

    def is_due(name: str, contender: str) -> bool:
        if not fnmatchcase(contender, only):
            return False
        return (
            not reuse or contender not in saved(name) or (reuse == "peers" and contender.startswith("ours"))
        )

    turns = [
        (name, contender) for name in names for contender in CASES[name].contenders if is_due(name, contender)
    ]
    preparations = {CASES[name].prepare: (name, "") for name, _ in turns if CASES[name].prepare}
    for (name, contender), result in measure([*preparations.values(), *turns]):
        if contender:
            save(name, contender, result)
            click.echo(f"{name}, {contender}: {result['seconds']:.4g} s {result['quality']}", err=True)
    for _, family in groupby(filter(tables.is_measured, names), lambda name: name.rpartition("/")[0]):
        print(tables.table(list(family)), end="\n\n")
    if write:
        tables.rewrite_manual()


if __name__ == "__main__":
    main()
