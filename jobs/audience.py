"""`spark-submit jobs/audience.py ARGS` does what `recsys-spark audience ARGS` does."""

from recsys_spark.cli import submit

if __name__ == "__main__":
    submit("audience")
