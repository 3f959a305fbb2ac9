"""Whatever call fails, a reader gets the whole old output, the whole new one or an error, and the next job mends it."""

import re
from functools import cache
from itertools import count, product
from types import SimpleNamespace

import pytest

from recsys_spark.errors import InputError
from recsys_spark.store import leases, ownership, replacing
from recsys_spark.store.files import data_files
from recsys_spark.store.models import read_model, write_model
from recsys_spark.store.outputs import check_output, staged, staged_folder
from tests.store.stand_ins import HDFS, S3A, OnStore, ViewOfHDFS

PARTS = 2
TEMPORARY = re.compile(r"partial|INCOMPLETE|replaced|work-")


class Job(OnStore):
    """A table is a number, in several files that each hold it."""

    def write_parquet(self, number, folder):
        for part in range(PARTS):
            (folder / f"part-{part}-{number}.parquet").write_text(str(number))
        (folder / "_SUCCESS").write_text("")
        return ""

    def read_parquet(self, folder, schema=""):
        numbers = [int(file.read_text()) for file in data_files(folder)]
        assert numbers == numbers[:1] * PARTS
        return numbers[0]


class Table:
    def write(self, job, number, path="/out"):
        with staged(job, path, overwrite=True) as new:
            job.write_parquet(number, new)
            ownership.mark_folder(new)

    def read(self, job, path="/out"):
        """As Spark does: it knows nothing of flags, passes over an empty file, and fails on one that is no Parquet."""
        files = {
            name: text for name, text in job.store.files.items() if name.startswith(f"{path}/part-") and text
        }
        if not files or not all(text.isdigit() for text in files.values()):
            return None
        numbers = list(map(int, files.values()))
        assert numbers == numbers[:1] * PARTS and f"{path}/_SUCCESS" in job.store.files
        return numbers[0]


class Model:
    def write(self, job, number, path="/out"):
        files = {f"plot-{number}.svg": b"", "report.html": str(number).encode()}
        write_model(job, path, {"number": number}, {"items": number}, overwrite=True, files=files)

    def read(self, job, path="/out"):
        try:
            manifest, tables, _ = read_model(job, path)
        except InputError as error:
            assert re.search("is incomplete|is not a model", str(error))
            return None
        assert tables == {"items": manifest["number"]}
        assert int(job.store.files.get("/out/report.html", tables["items"])) == tables["items"]
        return tables["items"]


class Run:
    def write(self, job, number):
        with staged_folder(job, "/out", overwrite=True) as folder:
            # Written plainly: a failure in a nested write only fails this one before it has changed anything.
            with job.store.reliable():
                write_model(job, folder / "model", {"number": number}, {"items": number})
                Table().write(job, number, folder / "recommendations")
            (folder / "metrics.json").write_text(str(number))

    def read(self, job):
        model, lists = Model().read(job), Table().read(job, "/out/recommendations")
        if lists is not None:
            assert model == lists == int(job.store.files["/out/metrics.json"])
        return lists


class File:
    """One that is known only by the marker beside it."""

    def write(self, job, number):
        with staged(job, "/out.csv", overwrite=True) as new:
            new.write_text(f"user,item\n{number},{number}\n")
            ownership.mark_file(new, ["user", "item"])

    def read(self, job):
        text = job.store.files.get("/out.csv")
        return None if text is None else int(re.fullmatch(rb"user,item\n(\d),\1\n", text)[1])


OUTPUTS = {"table": Table(), "model": Model(), "run": Run(), "file": File()}


# The last store differs from HDFS only for a file that is replaced by itself.
CASES = [*product(OUTPUTS, [S3A, HDFS]), ("model", ViewOfHDFS), ("file", ViewOfHDFS)]
every_case = pytest.mark.parametrize(("output", "store"), CASES, indirect=True)


@pytest.fixture
def output(request):
    return OUTPUTS[request.param]


@pytest.fixture
def store(request, monkeypatch):
    """An empty store. Whoever waits for another job moves the clock of the store in use, and does not sleep."""

    def sleep(seconds):
        for lease in leases._held.values():
            lease.folder.file_system.clock += 300

    monkeypatch.setattr(replacing, "time", SimpleNamespace(sleep=sleep))
    monkeypatch.setattr(leases, "_held", {})
    return getattr(request, "param", S3A)()


def attempt(output, store, number, failing=()):
    """Write on a copy of the store, whose `failing` steps fail. Give the copy, and the number of steps."""
    store, steps = store.copy(), count()

    def before_step(changes):
        if not store.is_reliable and next(steps) in failing:
            raise OSError("it failed")

    store.before_step = before_step
    try:
        output.write(Job(store), number)
    except InputError:
        assert failing
    else:
        assert read(output, store) == number
    assert not leases._held
    return store.copy(), next(steps)


def written(output, store, number):
    return attempt(output, store, number)[0]


def read(output, store):
    """What a reader gets, who may change nothing."""

    def before_step(changes):
        assert not changes

    store = store.copy()
    store.before_step = before_step
    return output.read(Job(store))


def after_each_failure(output, store, number):
    """The store after each step has failed twice running, and after the job was killed there."""
    _, steps = attempt(output, store, number)
    failed = [attempt(output, store, number, failing=(at, at + 1))[0] for at in range(steps)]
    return [*failed, *after_each_kill(output, store, number)]


def after_each_kill(output, store, number):
    """A job that is killed leaves what the store held at that moment."""
    store, moments = store.copy(), []
    store.before_step = lambda changes: changes and not store.is_reliable and moments.append(store.copy())
    output.write(Job(store), number)
    return moments


def distinct(stores):
    """Many failures leave the same files, but for their random names."""

    def shape(store):
        files = (f"{name} {len(text)} {text[:1].isdigit() and text}" for name, text in store.files.items())
        return tuple(sorted(re.sub("[0-9a-f]{16}", "", file) for file in files))

    return {shape(store): store for store in stores}.values()


@cache
def files_of(output):
    return len(written(output, S3A(), 9).files)


def assert_mended(output, store, numbers):
    """Even a job that goes no further than its checks leaves a whole output, and one that ends leaves nothing else."""
    checked = store.copy()
    check_output(Job(checked), "/out.csv" if isinstance(output, File) else "/out", overwrite=True)
    assert read(output, checked) in numbers
    store.clock += 3600
    store = written(output, store, 9)
    assert not [path for path in [*store.files, *store.folders] if TEMPORARY.search(path)]
    assert len(store.files) == files_of(output)


@every_case
@pytest.mark.parametrize("first", [1, None], ids=["over an old output", "at a new path"])
def test_each_call_fails_in_turn(output, store, first):
    store = written(output, store, first) if first else store
    seen = set()
    for failed in distinct(after_each_failure(output, store, 2)):
        seen.add(read(output, failed))
        assert_mended(output, failed, {first, 2})
    assert {first, 2} <= seen <= {first, 2, None}
    if isinstance(output, Model):
        assert seen == {first, 2}  # a model that was there can always be loaded


@every_case
def test_two_jobs_running_are_each_killed_at_any_point(output, store):
    once = distinct(after_each_kill(output, written(output, store, 1), 2))
    for twice in distinct(store for failed in once for store in after_each_kill(output, failed, 3)):
        assert read(output, twice) in {1, 2, 3, None}
        assert_mended(output, twice, {1, 2, 3})


def test_one_passing_failure_in_the_midst_of_a_replacement_does_not_fail_it(store):
    store = written(Table(), store, 1)
    rename, calls = store.rename, count()

    def rename_failing_once(uri, target):
        if next(calls) == 1:
            raise OSError("it failed")
        rename(uri, target)

    store.rename = rename_failing_once
    Table().write(Job(store), 2)
    assert read(Table(), store) == 2


def half_replaced(store):
    stores = after_each_kill(Table(), written(Table(), store, 1), 2)
    return next(
        each for each in stores if {"/out/part-0-1.parquet", "/out/part-0-2.parquet"} <= set(each.files)
    )


def test_our_own_readers_say_that_a_table_is_incomplete(store):
    job = Job(half_replaced(store))
    with pytest.raises(InputError, match="/out is incomplete: a job is replacing it, or was cut off"):
        job.read_parquet(job.path("/out"))


def test_a_replacement_whose_scratch_folder_was_deleted_is_never_called_whole(store):
    job = Job(half_replaced(store))
    next(path for path in job.path("/").children() if "partial" in path.name).delete()
    with pytest.raises(InputError, match=r"(?s)is incomplete.*Remove it yourself"):
        check_output(job, "/out", overwrite=True)
    assert read(Table(), job.store) is None


def test_a_table_within_a_half_replaced_run_keeps_its_flag(store):
    stores = after_each_kill(Run(), written(Run(), store, 1), 2)
    job = Job(next(each for each in stores if "/out/recommendations/part-0-2.parquet" in each.files))
    with pytest.raises(InputError, match="/out is incomplete"):
        check_output(job, "/out/recommendations", overwrite=True)
    assert read(Run(), job.store) is None


def test_a_job_on_another_machine_is_waited_for_until_its_lease_runs_out(store, monkeypatch):
    store = half_replaced(store)
    monkeypatch.setattr(leases, "_machine", lambda: "another")
    started = store.clock
    check_output(Job(store), "/out", overwrite=True)
    assert read(Table(), store) == 2 and store.clock - started >= 600
