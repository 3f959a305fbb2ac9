"""What classic Spark and Spark Connect do alike, through the DataFrame API."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from recsys_spark.engine.backend import Backend
from recsys_spark.engine.classic import arrow
from recsys_spark.engine.settings import BLOCKS, positive_setting
from recsys_spark.store.files import StoragePath


class SparkBackend(Backend):
    """A back end whose frames are the DataFrames of one session."""

    def __init__(self, spark: SparkSession) -> None:
        self.spark = spark

    @property
    def fixed_blocks(self) -> int | None:
        chosen = positive_setting(self.spark, BLOCKS)
        return math.ceil(chosen) if chosen else None

    def schema_of(self, frame: DataFrame, names: Sequence[str]) -> pa.Schema:
        return arrow.schema_of(frame, names)

    def metadata_of(self, frame: DataFrame, name: str) -> Mapping[str, Any]:
        return frame.schema[name].metadata

    def where(self, frame: DataFrame, condition: str) -> DataFrame:
        return frame.where(condition)

    def fault_in_condition(self, error: Exception) -> str | None:
        if isinstance(error, AnalysisException):
            return str(error).strip().splitlines()[0]
        by_a_row = re.search(r"\[(CAST_\w+|DIVIDE_BY_ZERO|CANNOT_PARSE_\w+|INVALID_\w+)\].*", str(error))
        return by_a_row[0] if by_a_row else None

    def write_parquet(self, frame: DataFrame, folder: StoragePath) -> str:
        frame.write.parquet(str(folder))
        return frame.schema.json()

    def read_parquet(self, folder: StoragePath, schema: str) -> DataFrame:
        reader = self.spark.read.schema(StructType.fromJson(json.loads(schema)))
        return reader.option("parquet.page.verify-checksum.enabled", True).parquet(folder.pattern)
