"""An item file's text, tags and numbers as terms, in Spark SQL."""

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from recsys_spark.storage.numbers import PLAIN
from recsys_spark.storage.sql import identifier, literal, matches

_NOT_A_WORD = r"[^\p{L}\p{N}\p{M}]+"
# Scripts that put no spaces between words or, as Korean does, join particles to them: they go by letter pairs.
_RUN_TOGETHER = (
    r"[\p{IsHangul}\p{IsHan}\p{IsHiragana}\p{IsKatakana}\p{IsThai}\p{IsLao}\p{IsKhmer}\p{IsMyanmar}]"
)
_BINS_PER_DEVIATION = 1.5


def feature_columns(items: DataFrame) -> list[str]:
    return [name for name in items.columns if name != "item"]


def describes(items: DataFrame | None) -> bool:
    """Whether an item file has more than titles."""
    return items is not None and bool(set(feature_columns(items)) - {"title"})


def item_terms(items: DataFrame, columns: list[str]) -> DataFrame:
    """`user` (the item) and `item` (a term), once for each time that the term occurs.

    Text gives its words. A list, or text with `|` in it, gives its tags. A column of 0 and 1 gives its own
    name, and other numbers give two overlapping bins. Links give nothing.
    """
    places = range(len(columns))
    # In steps, so that Spark works out each cell once and not at every use.
    cells = (
        items.selectExpr("item", *(f"{identifier(name)} AS cell{n}" for n, name in enumerate(columns)))
        .selectExpr("*", *(f"lower(trim(string(cell{n}))) AS text{n}" for n in places))
        .selectExpr("*", *(f"{_number(f'text{n}')} AS number{n}" for n in places))
    )
    measures = (f"{measure} AS {key}{n}" for n in places for key, measure in _measures(n).items())
    found = cells.selectExpr(*measures).collect()[0]
    lists = [
        _terms(n, name, items.schema[name].dataType, {key: found[f"{key}{n}"] for key in _measures(n)})
        for n, name in enumerate(columns)
    ]
    terms = f"concat({', '.join(f'coalesce({each}, array())' for each in lists)})"
    return cells.selectExpr("item AS user", f"explode({terms}) AS item").where("item != ''")


def _number(text: str) -> str:
    """A bare cast would throw, and catch, an exception for every title."""
    return f"if({matches(text, PLAIN)} AND abs(double({text})) < double('inf'), double({text}), NULL)"


def _spread_out(number: str) -> str:
    """So that one huge price does not put the rest in one bin."""
    return f"signum({number}) * log1p(abs({number}))"


def _measures(place: int) -> dict[str, str]:
    text, number = f"text{place}", f"number{place}"
    return {
        "filled": f"count_if({text} != '')",
        "numbers": f"count({number})",
        "flags": f"count_if({number} IN (0, 1) OR {text} IN ('true', 'false'))",
        "piped": f"count_if(contains({text}, '|'))",
        "links": f"count_if(startswith({text}, 'http'))",
        "mean": f"avg({_spread_out(number)})",
        "deviation": f"stddev_pop({_spread_out(number)})",
    }


def _terms(place: int, name: str, kind: T.DataType, seen: dict[str, float]) -> str:
    text, number, filled = f"text{place}", f"number{place}", seen["filled"]
    if isinstance(kind, T.ArrayType):
        return f"transform(cell{place}, tag -> trim(lower(string(tag))))"
    if seen["links"] >= filled / 2:
        return "cast(array() AS array<string>)"
    if seen["flags"] == filled:
        return f"array(if({number} = 1 OR {text} = 'true', {literal(name.lower())}, ''))"
    if seen["numbers"] >= 0.9 * filled and name != "title":
        per_unit = _BINS_PER_DEVIATION / (seen["deviation"] or 1)
        height = f"({_spread_out(number)} - {seen['mean']:.9e}) * {per_unit:.9e}"
        bins = (
            f"concat({literal(name.lower() + '≈')}, floor({height} + {half}) - {half})"
            for half in ("0.0", "0.5")
        )
        return f"array({', '.join(bins)})"
    if seen["piped"] >= filled / 10 and name != "title":
        return f"transform(split({text}, '[|]'), tag -> trim(tag))"
    pairs = "transform(sequence(1, length(word) - 1), at -> substr(word, at, 2))"
    pieces = f"if(length(word) > 2 AND word RLIKE {literal(_RUN_TOGETHER)}, {pairs}, array(word))"
    return f"flatten(transform(split({text}, {literal(_NOT_A_WORD)}), word -> {pieces}))"
