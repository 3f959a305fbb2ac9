import shutil
import sys

import pytest

from tests.cluster import every_job
from tests.cluster.standalone import Cluster


@pytest.fixture(scope="module")
def cluster(request, tmp_path_factory):
    has_dist = any(map(request.node.get_closest_marker, ("cluster", "scale")))
    cluster = Cluster(tmp_path_factory.mktemp("cluster"), isolated=has_dist)
    try:
        cluster.start()
        yield cluster
    finally:
        cluster.stop()
        for folder in filter(lambda path: path.is_dir(), cluster.folder.iterdir()):  # the logs stay
            shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(scope="module")
def local_outputs(cluster, tmp_path_factory):
    """What every job writes in local mode."""
    folder = tmp_path_factory.mktemp("local")
    cluster.submit(
        every_job.__file__, folder, master="local[2]", settings={"spark.pyspark.python": sys.executable}
    )
    return folder
