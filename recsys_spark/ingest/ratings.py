"""Reading a rating log."""

import logging
from collections import Counter
from functools import partial
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from typing_extensions import Unpack

from recsys_spark.errors import InputError, NoRatings, option
from recsys_spark.ingest import unrated
from recsys_spark.ingest.batch import Findings
from recsys_spark.ingest.columns import ColumnMapping, ask_about_numbers, map_log
from recsys_spark.ingest.faults import Outcome
from recsys_spark.ingest.kinds import infer_kind
from recsys_spark.ingest.options import ReadKeywords, ReadOptions
from recsys_spark.ingest.raw import RawTable
from recsys_spark.ingest.scan import Plan, Scan, Step, scan
from recsys_spark.ingest.times import TimeReader, session_zone
from recsys_spark.ingest.values import MOST_EVENTS, EventReader, RatingReader
from recsys_spark.ingest.vocabulary import SPELLINGS, best_named, names_counts
from recsys_spark.ingest.wide import unpivot
from recsys_spark.store.connect import check_client
from recsys_spark.store.files import PathLike

log = logging.getLogger(__name__)


def read_ratings(
    spark: SparkSession, path: PathLike, *, rejects: PathLike | None = None, **options: Unpack[ReadKeywords]
) -> DataFrame:
    """Read and check a log of ratings or interactions, in one pass.

    Spark keeps the checked rows while the result is referenced, so a later change to the input does not reach it.

    Args:
        spark: The session that reads it.
        path: A file, folder, glob, table name or JDBC address.
        rejects: Where `bad_rows="skip"` writes the bad rows.
        **options: Whatever the input does not show by itself, such as `user`, `item`, `encoding`, `weights`
            or `time_format`, and filters such as `since`. `ReadOptions` describes each.

    Returns:
        `user`, `item`, `rating` and, if the log has one, `time`. The rating is a double, 1.0 where the log has
        none, and its metadata holds its `kind`. Repeated pairs are left as they are.

    Raises:
        InputError: The input has bad rows, or can be read in two ways. The message names the keyword to pass.

    Example:
        >>> ratings = rs.read_ratings(spark, "events/*.csv.gz", weights={"view": 1, "purchase": 5})
    """
    return read_log(spark, path, ReadOptions.of(options), rejects)


def read_log(
    spark: SparkSession, path: PathLike, options: ReadOptions, rejects: PathLike | None, is_whole: bool = True
) -> DataFrame:
    """`read_ratings`. A log that is not whole, such as one day's rows, is not judged by its shape."""
    if options.wide and options.weights:
        both = f"{option('wide')} and {option('weights')}"
        raise InputError(f"{both} do not go together: a matrix holds numbers, not events.")
    check_client(spark)
    done = scan(spark, path, options, rejects, partial(_plan, options, session_zone(spark)))
    for plan in done.plans[1:]:
        _require_alike(done.mapping, plan.mapping)
    _require_ratings(done, done.rows)
    if is_whole:
        _ask_about_order(done, options)
    facts = _rating_facts(done, options)
    checked = done.frame(["user", "item", "rating", *done.mapping.columns("time")], {"rating": facts})
    ratings = _keep_frequent(checked, "item", "user", options.min_per_item)
    ratings = _keep_frequent(ratings, "user", "item", options.min_per_user)
    rows = done.rows if ratings is checked else ratings.count()
    _require_ratings(done, rows)
    if done.findings.outcomes[Outcome.UNRATED]:
        unrated.unrated_pairs[ratings] = done.frame(["user", "item"], unrated=True)

    low, high = min(done.findings.extremes), max(done.findings.extremes)
    values = f"from {low:,.10g} to {high:,.10g}" if low < high else f"of {low:g} each"
    negatives = f", where those below 0 are {facts['negatives']}" if "negatives" in facts else ""
    done.announce(done.mapping.describe())
    log.info(f"{rows:,} rows, taken as {facts['kind']} {values}{negatives}{_left_out(done, rows)}.")
    return ratings


def _require_ratings(done: Scan, rows: int) -> None:
    if not rows:
        raise NoRatings(f"{done.label} has no ratings{_left_out(done, 0)}.")


def _require_alike(one: ColumnMapping, other: ColumnMapping) -> None:
    for role in sorted({"rating", "time"} & (one.found.keys() ^ other.found.keys())):
        raise InputError(
            f"Only one of {one.table.label} and {other.table.label} has a {role} column.\n"
            f"Narrow the path to files of one kind, or pass {option(role, 'none')}."
        )


def _plan(options: ReadOptions, zone: str, table: RawTable, found: Findings | None) -> Plan:
    if options.wide:
        table, marker = unpivot(table, options), options.unrated
        if marker is None:
            marker = unrated.matrix_marker(table.label, [cell for _, _, cell in table.sample])
        positions = {"user": "1", "item": "2", "rating": "3", "time": None, "event": None}
        options = options.model_copy(update={**positions, "unrated": marker})
    mapping = map_log(table, options)
    steps = list[Step]()
    if time := mapping.found.get("time"):
        steps.append(TimeReader.of(table, time, options, zone, found))
    elif options.since or options.until:
        raise mapping.question("time", f"{option('since')} and {option('until')} need a time column")
    if rating := mapping.found.get("rating"):
        if_unrated = Outcome.EMPTY_CELL if options.wide else Outcome.UNRATED
        steps.append(RatingReader.of(table, rating, options, if_unrated))
    else:
        steps.append(EventReader(options.weights))
        if not options.weights:
            _ask_about_events(mapping, found)
            ask_about_numbers(mapping)
    columns = mapping.columns("user", "item", "time", "rating" if rating else "event")
    return Plan(mapping, columns, tuple(steps))


def _ask_about_events(mapping: ColumnMapping, found: Findings | None) -> None:
    """Events of several kinds are not all alike: a dislike or a removal must not count as a purchase."""
    if column := mapping.found.get("event"):
        sampled = (text.strip().lower() for text in mapping.table.values(column))
        events = found.events if found else Counter(sampled)
        if len(names := [name[:40] for name, _ in events.most_common(MOST_EVENTS) if name]) > 1:
            weights = option("weights", ",".join(f"{name}=1" for name in names))
            raise InputError(
                f"{mapping.table.label}: '{column.name}' has events of several kinds, such as {', '.join(names)}.\n"
                f"Say what each is worth, as in {weights}: 0 leaves one out, and less is a dislike.\n"
                f"To count them all alike, pass {option('event', 'none')}."
            )


def _ask_about_order(done: Scan, options: ReadOptions) -> None:
    """With no header, the user is taken to come first. A few users whose items nobody shares belie that."""
    if done.mapping.table.has_header or options.user or options.item or done.rows < 30:
        return
    if done.findings.distinct_ids["item"] >= 0.8 * done.rows:  # it is never below the true count
        users, items = done.count_distinct("user"), done.count_distinct("item")
        if items >= 0.8 * done.rows and 3 <= users <= items / 3:
            raise InputError(
                f"{done.label} has no header, and its first column may be the item: read as the user, it gives "
                f"{users:,} users and {items:,} items in {done.rows:,} rows.\nPass {option('user', 2)} and "
                f"{option('item', 1)} if the item comes first, or else {option('user', 1)} and {option('item', 2)}."
            )


def _keep_frequent(ratings: DataFrame, side: str, other: str, least: int) -> DataFrame:
    """The rows whose id on one side occurs with at least this many ids of the other."""
    if least == 1:
        return ratings
    enough = ratings.groupBy(side).agg(F.count_distinct(other).alias("n")).where(f"n >= {least}")
    return ratings.join(enough, side, "left_semi").select(ratings.columns)


def _rating_facts(done: Scan, options: ReadOptions) -> dict[str, Any]:
    """The rating column's metadata: its kind, and what any counts below 0 stand for."""
    findings, column = done.findings, done.mapping.found.get("rating")
    low, high = min(findings.extremes), max(findings.extremes)
    named_as_counts = column is None or names_counts(column.name)
    if _marker(done) is None and not named_as_counts:
        if options.wide:
            unrated.ask_about_matrix_ends(done.label, low, high)
        if options.kind != "counts":
            unrated.ask_about_outliers(done.label, findings.extremes, done.rows)
    by_shape = infer_kind(low, high, findings.total / done.rows, not findings.fractions)
    kind = options.kind or ("counts" if named_as_counts else by_shape)
    if column is None and not options.weights:
        return {"kind": kind, "absent": True}
    if kind == "ratings" or low >= 0:
        return {"kind": kind}
    if column and (not done.mapping.table.has_header or best_named([column.name], SPELLINGS["rating"][:2])):
        raise InputError(
            f"{done.label} has values down to {low:g}, and counts cannot be negative, except for the returns in a "
            f"column such as 'quantity'.\nPass {option('kind', 'ratings')}, "
            f"or {option('unrated', 'VALUE')} if that value marks a gap."
        )
    return {"kind": kind, "negatives": "dislikes" if options.weights else "returns"}


def _marker(done: Scan) -> str | None:
    """The value that was taken for "not rated"."""
    return getattr(done.plans[0].steps[-1], "unrated", None)


def _left_out(done: Scan, rows: int) -> str:
    outcomes, marker = done.findings.outcomes, _marker(done)
    marked = f" (empty or {marker})" if marker not in (None, "none") else ""
    reasons = {
        f"not rated{marked}": outcomes[Outcome.UNRATED] + outcomes[Outcome.EMPTY_CELL],
        "of weight 0": outcomes[Outcome.WEIGHT_0],
        "bad": done.findings.bad_rows,
        "outside the time range": outcomes[Outcome.OUT_OF_PERIOD],
        "below the minimum of interactions": done.rows - rows,
    }
    counts = ", ".join(f"{count:,} {reason}" for reason, count in reasons.items() if count)
    return counts and f"; left out: {counts}"
