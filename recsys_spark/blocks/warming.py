"""A Python worker takes a second to start, which can pass while Spark is still planning the first read."""

from pyspark.sql import SparkSession


def start_worker(spark: SparkSession) -> None:
    spark.sparkContext.parallelize([0], 1).foreach(_load_engine)


def _load_engine(_: int) -> None:
    import pyarrow as pa

    from recsys_spark.blocks import ids

    ids.hashes(pa.array(["the first kernel to run also sets Numba up"]))
