"""Writing Spark SQL. Expressions are built as text, because each Column operation is a trip to the JVM."""

import re
from collections.abc import Iterable

from pyspark.sql.types import ArrayType, DataType, MapType, StructType


def literal(text: str) -> str:
    """Text that needs escapes goes in hexadecimal, since `escapedStringLiterals` changes what they mean."""
    is_long = (
        len(text) > 500
    )  # Spark 3.5 parses a quoted string in quadratic time: minutes, for a wide header
    # `$` too, since Spark substitutes ${name} before it parses.
    if is_long or re.search(r"[\\'$\x00-\x1f]", text):
        return f"string(X'{text.encode().hex()}')"
    return f"'{text}'"


def identifier(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def type_name(kind: DataType) -> str:
    """Unlike `simpleString`, this quotes the names of a struct's fields."""
    if isinstance(kind, StructType):
        return f"struct<{', '.join(f'{identifier(each.name)}: {type_name(each.dataType)}' for each in kind)}>"
    if isinstance(kind, MapType):
        return f"map<{type_name(kind.keyType)}, {type_name(kind.valueType)}>"
    return f"array<{type_name(kind.elementType)}>" if isinstance(kind, ArrayType) else kind.simpleString()


def matches(value: str, pattern: str) -> str:
    """Whether the whole of `value` fits the regular expression."""
    whole = rf"(?s)\A(?:{pattern})\z"
    return f"({value} RLIKE {literal(whole)})"


def substitute(value: str, pattern: str, replacement: str) -> str:
    return f"regexp_replace({value}, {literal(pattern)}, {literal(replacement)})"


def case(branches: Iterable[tuple[str, str]], otherwise: str = "NULL") -> str:
    """The result of the first (condition, result) that holds."""
    whens = " ".join(f"WHEN {condition} THEN {result}" for condition, result in branches)
    return f"CASE {whens} ELSE {otherwise} END" if whens else otherwise
