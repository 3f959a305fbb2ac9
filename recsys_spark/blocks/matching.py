"""How many of the ids that a caller gave are known, and whether the rest only lost their leading zeros."""

import logging
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from recsys_spark.blocks import ids, keyed
from recsys_spark.engine.plan import Sharded
from recsys_spark.errors import InputError, option
from recsys_spark.ingest.ids import spelling

log = logging.getLogger(__name__)


def check_matches(
    given: Sharded[pa.Array], known: Sharded[pa.Array], name: str, holder: str, strict: bool = False
) -> int:
    """Log and return how many of the `given` ids, from the option `name`, are among the `known` of the `holder`.

    Both lie in their owners' blocks. If most of the others differ from known ids only by leading zeros, as
    after a spreadsheet, that is a warning, or with `strict` an error.
    """

    def compare(own: pa.Array, among: pa.Array) -> tuple[int, int, bool, list[str], list[str]]:
        missing = pc.filter(own, ~ids.are_in(own, among))
        others, among = _texts(missing), _texts(among)
        return (
            len(own),
            len(missing),
            _have_zeros(others, among),
            others[:1].to_pylist(),
            among[:1].to_pylist(),
        )

    sizes, misses, zeros, theirs, ours = zip(*given.map(compare, known).collect(), strict=True)
    count, missed = sum(sizes), sum(misses)
    summary = f"{count - missed:,} of the {count:,} ids of {option(name)} are in {holder}"
    near, example = _near_misses(given, known) if missed and any(zeros) else (0, "")
    if 2 * near >= missed > 0:
        problem = f"{summary}, and {near:,} more would be but for leading zeros: {example}.\nWrite them alike in both."
        if strict:
            raise InputError(problem)
        log.warning(problem)
    elif count == missed > 0 and any(theirs) and any(ours):
        one, other = (min(filter(None, examples))[0] for examples in (theirs, ours))
        log.warning(
            f"NONE of the {count:,} ids of {option(name)}, such as {one!r}, is in {holder}, which has {other!r}."
        )
    else:
        log.info(f"{summary}.")
    return count - missed


def check_spelling(given: Sharded[pa.Array], known: Sharded[pa.Array], what: str) -> None:
    """Refuse ids that are to join the `known` for good, if most of the new ones only lack or add leading zeros."""

    def compare(own: pa.Array, among: pa.Array) -> tuple[int, bool]:
        missing = pc.filter(own, ~ids.are_in(own, among))
        return len(missing), _have_zeros(missing, among)

    misses, zeros = zip(*given.map(compare, known).collect(), strict=True)
    near, example = _near_misses(given, known) if any(misses) and any(zeros) else (0, "")
    if 2 * near >= sum(misses) > 0:
        raise InputError(
            f"{near:,} of {what} differ from the model's only by leading zeros: {example}.\nWrite them alike in both."
        )


def _have_zeros(*arrays: pa.Array) -> bool:
    return any(pc.any(pc.starts_with(_texts(each), "0")).as_py() for each in arrays)


def _near_misses(given: Sharded[pa.Array], known: Sharded[pa.Array]) -> tuple[int, str]:
    """The number of unknown ids that a known one equals without leading zeros, and an example."""
    blocks = given.blocks

    def post(own: pa.Array, among: pa.Array) -> Iterator[tuple[int, pa.Table]]:
        for is_known, texts in (
            (False, _texts(pc.filter(own, ~ids.are_in(own, among)))),
            (True, _texts(among)),
        ):
            columns = {
                "id": pc.utf8_ltrim(texts, "0"),
                "text": texts,
                "known": pa.repeat(is_known, len(texts)),
            }
            yield from keyed.to_every_owner(pa.table(columns), blocks)

    def compare(pieces: Iterable[pa.Table]) -> tuple[int, str]:
        rows = pa.concat_tables(pieces)
        own = rows.filter(pc.invert(rows["known"]))
        twins = keyed.look_up(rows.filter(rows["known"]), keyed.ids_of(own))["text"]
        pairs = pa.table({"given": own["text"], "known": twins}).drop_null()
        return len(pairs), "".join(
            "{given!r} stands for {known!r}".format(**row) for row in pairs[:1].to_pylist()
        )

    counts, examples = zip(*given.exchange(post, known).map(compare).collect(), strict=True)
    return sum(counts), max(examples)


def _texts(own: pa.Array) -> pa.Array:
    """Binary ids have no spelling to show."""
    return pa.array([], pa.string()) if pa.types.is_binary(own.type) else spelling(own)
