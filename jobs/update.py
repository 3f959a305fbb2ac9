"""`spark-submit jobs/update.py ARGS` does what `recsys-spark update ARGS` does."""

from recsys_spark.cli import submit

if __name__ == "__main__":
    submit("update")
