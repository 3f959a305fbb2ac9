"""Every job through spark-submit, with the executors' code from the archive and the files on `viewfs:`."""

import json
import re
import shutil
from pathlib import Path

import pytest

from recsys_spark.cli.app import JOBS
from tests.cluster import every_job, results
from tests.cluster.standalone import CHECKOUT, WITH_THE_ARCHIVE, kill, wait_for

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture(scope="module")
def printed(cluster, store):
    mount = {"spark.hadoop.fs.viewfs.mounttable.store.link./bucket": store.as_uri()}
    settings = WITH_THE_ARCHIVE | mount | {"spark.recsys.blocks": "2"}
    return cluster.submit(every_job.__file__, "viewfs://store/bucket", settings=settings)


def test_every_command_has_a_job_file_that_is_called():
    called = {job for job, _ in every_job.calls("")}
    assert called == set(every_job.JOBS.glob("*.py")) and {job.stem for job in called} == set(JOBS)


@pytest.mark.parametrize("name", results.OUTPUTS)
def test_the_cluster_writes_what_local_mode_does(printed, store, local_outputs, name):
    results.assert_same_output(name, store, local_outputs)


def test_the_executors_had_neither_the_checkout_nor_a_cache_and_shared_no_folder(printed, cluster):
    first, second = json.loads(re.search(r"executors: (.*)", printed)[1])
    for facts in (first, second):
        assert Path(facts["code"]).is_relative_to(cluster.folder) and facts["cache"] is None
        assert not any(Path(entry).is_relative_to(CHECKOUT) for entry in facts["path"])
        assert facts["sees_checkout"] != cluster.hides_the_checkout
    assert not set(first["folders"]) & set(second["folders"])


def test_no_work_folder_is_left(printed, store):
    assert not [path for path in store.rglob(".*") if path.is_dir()]


def test_a_driver_killed_as_it_saves_leaves_the_earlier_model_and_the_next_job_tidies_up(
    cluster, local_outputs, tmp_path
):
    """tests/store/test_interruptions.py looks at every other moment."""
    out = shutil.copytree(local_outputs / "als", tmp_path / "model")
    earlier = {file: file.read_bytes() for file in out.rglob("*") if file.is_file()}
    arguments = local_outputs / "log", "--model", "popular", "--out", out, "--overwrite"
    driver = cluster.launch(every_job.JOBS / "train.py", *arguments)
    wait_for(lambda: any(out.glob("tables-*/*/_temporary")) or driver.poll() is not None)
    assert driver.poll() is None, driver.log.read_text()
    kill(driver)
    assert len(list(out.glob("tables-*"))) == 2
    assert {file: file.read_bytes() for file in earlier} == earlier
    cluster.submit(every_job.JOBS / "train.py", *arguments)
    assert len(list(out.glob("tables-*"))) == 1 and list(tmp_path.iterdir()) == [out]
