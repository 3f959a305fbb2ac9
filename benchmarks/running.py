"""Start contenders' processes one at a time, and watch their time and memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import click
import psutil
from pyspark import SparkContext

from benchmarks.catalogue import CASES, Result
from benchmarks.trial import CHECKOUT, ENDED, RESULT, STARTED, InSession, Program, Trial, report

Turn = tuple[str, str]  # a case and a contender; or, with no contender, its preparation


def measure(turns: Sequence[Turn]) -> Iterator[tuple[Turn, Result]]:
    """Those that share a process come together, where the first of them stood."""
    waiting = list(turns)
    while waiting:
        name, contender = waiting[0]
        work = CASES[name].contenders.get(contender)
        if isinstance(work, Program):
            (result,) = _watch(work.command, waiting[:1])
            yield waiting.pop(0), result | {"quality": result["quality"] or work.quality()}
            continue
        together = [turn for turn in waiting if turn == waiting[0] or _group(turn) == _group(waiting[0])]
        command = [sys.executable, "-m", "benchmarks.running", json.dumps(together)]
        # A turn that is stopped takes its process with it, and the rest start again.
        for result, turn in zip(_watch(command, together), together, strict=False):
            waiting.remove(turn)
            yield turn, result


def _group(turn: Turn) -> object:
    work = CASES[turn[0]].contenders.get(turn[1])
    return "preparations" if work is None else work.group if isinstance(work, InSession) else turn


def _watch(command: Sequence[Any], turns: Sequence[Turn]) -> Iterator[Result]:
    """Each turn's result. Memory is the peak of the resident sizes of the process and all its children."""
    case = CASES[turns[0][0]]
    is_program = isinstance(case.contenders.get(turns[0][1]), Program)
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(_Process(command, case.environment, scratch)) as child,
    ):
        for turn in turns:
            cap = CASES[turn[0]].cap if turn[1] and not turn[1].startswith("ours") else float("inf")
            result = child.next_result(cap, timed_from_start=is_program)
            if result is None:
                raise click.ClickException(f"{', '.join(turn)}:\n{child.log.read_text()[-3000:]}")
            yield result
            if result["stopped"]:
                return


class _Process:
    def __init__(self, command: Sequence[Any], environment: dict[str, str], scratch: str) -> None:
        self.log = Path(scratch, "log")
        more = {key: value.format(scratch=scratch) for key, value in environment.items()}
        with self.log.open("w") as output:
            self._began = time.perf_counter()
            self._process = psutil.Popen(
                list(map(str, command)),
                stdout=output,
                stderr=subprocess.STDOUT,
                cwd=CHECKOUT,
                env=os.environ | {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"} | more,
            )
        self._lines = self.log.open(errors="replace")

    def next_result(self, cap: float, timed_from_start: bool) -> Result | None:
        """What it reports next, or else its whole time. None if it fails."""
        since, peak = self._began if timed_from_start else None, 0
        while True:
            ended, now = self._process.poll() is not None, time.perf_counter()
            with suppress(psutil.Error):
                peak = max(peak, sum(member.memory_info().rss for member in self._family()))
            result = {"seconds": now - self._began, "stopped": False, "quality": "", "bytes": peak}
            for line in self._lines:
                if line.startswith((STARTED, ENDED)):  # only one run of the timed work counts towards the cap
                    since = now if line.startswith(STARTED) else None
                if line.startswith(RESULT):
                    told = json.loads(line.removeprefix(RESULT))
                    return result | {key: value for key, value in told.items() if value is not None}
            if ended:
                return None if self._process.returncode else result
            if since and now - since > cap:
                return result | {"seconds": cap, "stopped": True, "quality": "unfinished"}
            with suppress(psutil.TimeoutExpired):
                self._process.wait(0.25)

    def _family(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            return [self._process, *self._process.children(recursive=True)]
        return []

    def close(self) -> None:
        """Python goes first, which lets its JVM remove its temporary files."""
        family = self._family()
        with suppress(psutil.Error):
            self._process.terminate()
        for member in psutil.wait_procs(family, timeout=2)[1]:
            with suppress(psutil.Error):
                member.kill()
        self._lines.close()


def _take_turns(turns: Sequence[Turn]) -> None:
    for name, contender in turns:
        trial, work = Trial(), CASES[name].contenders.get(contender, CASES[name].prepare)
        assert callable(work)
        work(trial)
        if SparkContext._jvm and len(turns) > 1:  # so that the next turn's memory is mostly its own
            SparkContext._jvm.System.gc()
        report(seconds=trial.seconds, quality=trial.quality)


if __name__ == "__main__":
    _take_turns(json.loads(sys.argv[1]))
