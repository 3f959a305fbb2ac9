"""What a new Python worker does while Spark is still planning the first read."""


def load_engine(_: object) -> None:
    from importlib import import_module

    from recsys_spark.kernels.packing import load_numba

    import_module("recsys_spark.ingest.ratings")
    load_numba()
