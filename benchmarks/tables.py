"""Saved results as Markdown tables, and those tables in the manual."""

import re
from collections.abc import Iterator

from benchmarks.cases import jobs
from benchmarks.catalogue import CASES, Result, matching, saved
from benchmarks.trial import CHECKOUT

PAGE = CHECKOUT / "docs/benchmarks.md"
# The page names the cases of each of its tables.
MARKED = re.compile(r"(<!-- cases: (.*?) -->\n).*?(<!-- end -->)", re.DOTALL)
_CONTENDERS = "| Work | Contender | Time | Ratio | Quality | Peak memory |\n|---|---|--:|--:|---|--:|"
_INTERFACES = (
    "| Job | Command | spark-submit | MLlib program | Ratio | Python | MLlib, warm | Ratio | Quality | Peak GB |\n"
    "|---|--:|--:|--:|--:|--:|--:|--:|---|--:|"
)


def is_measured(name: str) -> bool:
    return saved(name).keys() >= CASES[name].contenders.keys()


def table(names: list[str]) -> str:
    header, rows_of = (_INTERFACES, _interface_rows) if names[0].startswith("jobs/") else (_CONTENDERS, _rows)
    return "\n".join([header, *(f"| {' | '.join(row)} |" for name in names for row in rows_of(name))])


def rewrite_manual() -> None:
    """A table stays as it is unless all of its cases have been run here."""

    def refilled(marked: re.Match[str]) -> str:
        names = matching(marked[2].split())
        return f"{marked[1]}\n{table(names)}\n\n{marked[3]}" if all(map(is_measured, names)) else marked[0]

    PAGE.write_text(MARKED.sub(refilled, PAGE.read_text()))


def _rows(name: str) -> Iterator[list[str]]:
    case, results = CASES[name], saved(name)
    first = next(iter(case.contenders))
    for contender in case.contenders:
        result = results[contender]
        title, ratio = (case.title, "") if contender == first else ("", _ratio(result, results[first]))
        yield [title, contender, _time(result), ratio, result["quality"], f"{_gigabytes(result)} GB"]


def _interface_rows(name: str) -> Iterator[list[str]]:
    results = saved(name)
    command, submitted, python = (results[each] for each in (jobs.COMMAND, jobs.SUBMITTED, jobs.PYTHON))
    whole, warm, both = ["", ""], ["", ""], [command]
    if peer := results.get(jobs.MLLIB):
        if quick := results.get(jobs.MLLIB_QUICK):
            peer = peer | {key: min(peer[key], quick[key]) for key in ("seconds", "warm") if key in quick}
        # Where it was stopped, its time is a bound on the work alone, once its start is taken off.
        in_session = peer | {"seconds": peer.get("warm", peer["seconds"] - jobs.MOST_FOR_STARTING)}
        whole, warm = [_time(peer), _ratio(peer, command)], [_time(in_session), _ratio(in_session, python)]
        both.append(peer)
    quality = " / ".join(filter(None, (each["quality"] for each in both))) if command["quality"] else ""
    memory = " / ".join(map(_gigabytes, both))
    yield [CASES[name].title, _time(command), _time(submitted), *whole, _time(python), *warm, quality, memory]


def _time(result: Result) -> str:
    seconds = result["seconds"]
    if result["stopped"]:
        return f"> {seconds:.0f} s"
    return f"{seconds * 1e3:.2f} ms" if seconds < 0.01 else f"{seconds:.{2 if seconds < 10 else 1}f} s"


def _ratio(peer: Result, ours: Result) -> str:
    ratio = peer["seconds"] / ours["seconds"]
    return f"{'> ' * peer['stopped']}{ratio:.{2 if ratio < 1.1 else 1}f}×"


def _gigabytes(result: Result) -> str:
    return f"{result['bytes'] / 2**30:.1f}"
