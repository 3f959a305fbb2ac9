"""The one pass over an input. Workers parse and check its rows, and Spark keeps them for whatever follows."""

import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import groupby, pairwise

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from recsys_spark.engine.backend import Metadata
from recsys_spark.engine.frames import plain_type, read_frame, to_frame
from recsys_spark.engine.plan import Sharded
from recsys_spark.errors import InputError, option
from recsys_spark.ingest.batch import Batch, Findings, mask
from recsys_spark.ingest.columns import ColumnMapping
from recsys_spark.ingest.faults import Outcome
from recsys_spark.ingest.ids import are_integers, check_ids, spelling, warn_of_suspect_ids
from recsys_spark.ingest.options import ReadOptions
from recsys_spark.ingest.raw import FILE, TEXT, Column, Parser, RawTable
from recsys_spark.ingest.sources.opening import open_input
from recsys_spark.store.failures import explained
from recsys_spark.store.files import PathLike
from recsys_spark.store.redaction import redact
from recsys_spark.store.tables import write_table

log = logging.getLogger(__name__)

_IDS = ("user", "item", "id")
_PLAN = "plan"  # where there are several, the column that has the number of each row's
_BAD_ROWS = pa.schema([(FILE, pa.int64()), ("reason", pa.string()), ("record", pa.string())])
Step = Callable[[Batch], None]


@dataclass(frozen=True)
class Plan:
    """How to read one raw table: its columns under their new names, and the steps that check them.

    Ids are always checked. With no steps, the other columns are kept as they are.
    """

    mapping: ColumnMapping = field(compare=False)
    columns: dict[str, Column]
    steps: tuple[Step, ...] = ()
    short_rows_will_do: bool = False

    @property
    def ids(self) -> dict[str, Column]:
        return {name: column for name, column in self.columns.items() if name in _IDS}


@dataclass
class _Part:
    """What one task keeps."""

    keeps_bad: bool
    kept: list[pa.Table] = field(default_factory=list)
    unrated: list[pa.Table] = field(default_factory=list)
    bad: list[pa.Table] = field(default_factory=list)
    findings: Findings = field(default_factory=Findings)

    def add(self, batch: Batch, file: int) -> None:
        table = pa.table(batch.checked)
        self.findings += batch.findings
        self.findings.batches += 1
        self.findings.types.update((each.name, plain_type(each.type)) for each in table.schema)
        for outcome in map(Outcome, pa.array(batch.outcomes).unique().to_pylist()):
            rows = batch.outcomes == outcome.value
            self.findings.outcomes[outcome] += int(np.count_nonzero(rows))
            if outcome.is_bad:
                self._add_bad(batch, np.flatnonzero(rows), outcome, file)
            elif outcome in (Outcome.KEPT, Outcome.UNRATED):
                self._add_good(table if rows.all() else _compacted(table.filter(rows)), outcome)

    def _add_good(self, table: pa.Table, outcome: Outcome) -> None:
        (self.kept if outcome == Outcome.KEPT else self.unrated).append(table)
        for name in set(_IDS) & set(table.column_names):
            ids = table[name].chunk(0).dictionary
            self.findings.distinct_ids[name] += len(ids.unique()) if outcome == Outcome.KEPT else 0
            self.findings.text_ids[name] += not are_integers(ids)

    def _add_bad(self, batch: Batch, rows: np.ndarray, outcome: Outcome, file: int) -> None:
        records = batch.records(rows if self.keeps_bad else rows[[0, -1]])
        self.findings.examples += [(outcome, file, records[at].as_py()[:160]) for at in (0, -1)]
        if self.keeps_bad:
            columns = [np.full(len(rows), file), pa.repeat(outcome.reason, len(rows)), records]
            self.bad.append(pa.table(columns, schema=_BAD_ROWS))


@dataclass(frozen=True)
class Scan:
    """An input's rows as they were checked, which later changes to it do not reach."""

    label: str
    plans: list[Plan]
    findings: Findings
    parts: Sharded[_Part]

    @property
    def mapping(self) -> ColumnMapping:
        """That of the first plan."""
        return self.plans[0].mapping

    @property
    def rows(self) -> int:
        return self.findings.outcomes[Outcome.KEPT]

    def announce(self, content: str) -> None:
        """Log the input's name and form, and what it holds."""
        others = f"; {len(self.plans)} layouts in all" if len(self.plans) > 1 else ""
        log.info("Read %s (%s%s): %s.", self.label, self.mapping.table.form, others, content)

    def frame(
        self, names: Mapping[str, str] | list[str], metadata: Metadata | None = None, unrated: bool = False
    ) -> DataFrame:
        """Some columns of the rows that are kept, or of those that are `unrated`. A mapping gives them new names."""
        sources = {name: name for name in names} if isinstance(names, list) else names
        schema = pa.schema([(name, self._type_of(source)) for name, source in sources.items()])

        def tables(part: _Part) -> Iterator[pa.Table]:
            for table in part.unrated if unrated else part.kept:
                columns = map(partial(_conformed, table), sources.values(), schema.types)
                yield pa.table(list(columns), schema.names)

        return to_frame(self.parts, tables, schema, metadata)

    def count_distinct(self, name: str) -> int:
        if self.findings.batches <= 1:
            return self.findings.distinct_ids[name]
        return self.frame([name]).distinct().count()

    def _type_of(self, name: str) -> pa.DataType:
        """A source's own type stands if it has only one. Otherwise ids are bigint if they all can be."""
        types = {kind for column, kind in self.findings.types if column == name}
        id_columns = [plan.ids[name] for plan in self.plans if name in plan.ids]
        if len(types) == 1 and all(column.type != TEXT for column in id_columns):
            return types.pop()
        return pa.int64() if id_columns and types and not self.findings.text_ids[name] else pa.string()


def scan(
    spark: SparkSession,
    path: PathLike,
    options: ReadOptions,
    rejects: PathLike | None,
    planner: Callable[[RawTable, Findings | None], Plan],
    one_column_will_do: bool = False,
) -> Scan:
    """Read an input by the planner's plans. Stop at bad rows, or set them aside.

    The planner is asked before the pass with no findings, and after it with them. A changed plan means another pass.
    """
    run = partial(_run, redact(str(path)), keep_bad=options.bad_rows == "skip" and rejects is not None)
    with explained("read", str(path), options.source_option):
        tables, listing = open_input(spark, str(path), options, one_column_will_do)
        done = run([planner(table, None) for table in tables])
        try:
            tables = [table.revised(done.findings) if table.revised else table for table in tables]
            while (plans := [planner(table, done.findings) for table in tables]) != done.plans:
                done.parts.release()
                done = run(plans)
            if listing:
                listing.require_unchanged()
            if done.findings.bad_rows:
                files = listing.names_by_key() if listing else {0: done.label}
                _handle_bad_rows(done, files, options, rejects)
        except BaseException:
            done.parts.release()
            raise
    for column in plans[0].ids.values():
        warn_of_suspect_ids(plans[0].mapping.table, column)
    return Scan(done.label, plans, done.findings, done.parts)


def _run(label: str, plans: list[Plan], keep_bad: bool) -> Scan:
    """All plans run in one job, on one frame in which each has columns of its own."""
    frames, readers = [], []
    for number, plan in enumerate(plans):
        frame, parser = plan.mapping.table.select(plan.columns)
        names = {name: f"{number} {name}" for name in frame.columns if name != FILE}
        readers.append(_checking(plan, parser, names))
        frame = frame.toDF(*(names.get(name, name) for name in frame.columns))
        frames.append(frame.withColumn(_PLAN, F.lit(number)) if len(plans) > 1 else frame)
    rows = reduce(lambda one, other: one.unionByName(other, allowMissingColumns=True), frames)

    def read(tables: Iterator[pa.Table]) -> _Part:
        part = _Part(keep_bad)
        for (number, file), pieces in groupby(_cut_by_file(tables), _plan_and_file):
            for batch in readers[number](pieces):
                part.add(batch, file)
        return part

    tables = read_frame(rows, *rows.columns).tables
    parts, reports = tables.map(read).checkpoint_and_report(lambda part: part.findings)
    return Scan(label, plans, reduce(Findings.__iadd__, reports), parts)


def _checking(plan: Plan, parser: Parser, names: dict[str, str]) -> Parser:
    """The parser of the named columns, followed by the plan's checks."""
    for column in (plan.columns if plan.steps else plan.ids).values():
        plan.mapping.table.require_scalars(column)
    # The plan itself holds DataFrames, which cannot go to a worker.
    columns, steps, short_rows_will_do = plan.columns, plan.steps, plan.short_rows_will_do

    def read(tables: Iterator[pa.Table]) -> Iterator[Batch]:
        own = (table.select(list(names.values())).rename_columns(list(names)) for table in tables)
        for batch in filter(len, parser(own)):
            if short_rows_will_do:
                batch.outcomes[batch.outcomes == Outcome.SHORT] = Outcome.KEPT
            for name, column in columns.items():
                if name in _IDS:
                    check_ids(batch, name, column)
                elif not steps:
                    batch.checked[name] = batch.raw[name]
                elif column.is_late:
                    batch.flag(mask(batch.raw[name].is_null()), Outcome.MISSING_KEY)
            for step in steps:
                step(batch)
            yield batch

    return read


def _cut_by_file(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    for table in filter(len, tables):
        changes = np.flatnonzero(np.diff(table[FILE] if FILE in table.column_names else [0])) + 1
        yield from (table[start:stop] for start, stop in pairwise([0, *changes, len(table)]))


def _plan_and_file(table: pa.Table) -> list[int]:
    return [table[key][0].as_py() if key in table.column_names else 0 for key in (_PLAN, FILE)]


def _compacted(table: pa.Table) -> pa.Table:
    """The table with only those entries in its dictionaries that some row uses."""

    def compacted(cells: pa.Array) -> pa.Array:
        if not pa.types.is_dictionary(cells.type):
            return cells
        codes = cells.indices.dictionary_encode()
        return pa.DictionaryArray.from_arrays(codes.indices, cells.dictionary.take(codes.dictionary))

    return pa.table([compacted(cells.combine_chunks()) for cells in table.columns], table.column_names)


def _conformed(table: pa.Table, name: str, kind: pa.DataType) -> pa.Array:
    """The column in that type, but with its dictionary kept. One that the table lacks is null."""
    cells = table[name].chunk(0) if name in table.column_names else pa.nulls(len(table), kind)
    if plain_type(cells.type) == kind:
        return cells
    if not pa.types.is_dictionary(cells.type):
        return cells.cast(kind)
    return pa.DictionaryArray.from_arrays(cells.indices, spelling(cells.dictionary).cast(kind), safe=False)


def _handle_bad_rows(
    done: Scan, files: dict[int, str], options: ReadOptions, rejects: PathLike | None
) -> None:
    """Stop, or write the bad rows aside and warn of them. `files` has the name of each file by its key."""
    bad, every = done.findings.bad_rows, done.findings.outcomes.total()
    report = f"{bad:,} of {every:,} rows {'is' if bad == 1 else 'are'} bad"
    details = "\n".join(done.findings.describe_bad_rows(files))
    if options.bad_rows == "stop" or bad == every:
        way_on = f"\nTo go on without them, pass {option('bad_rows', 'skip')}." if bad < every else ""
        raise InputError(f"{report}:\n{details}{way_on}")
    if rejects is not None:
        rows = to_frame(done.parts, lambda part: part.bad, _BAD_ROWS)
        keys = {key for _, key, _ in done.findings.examples}
        names = F.create_map(*(part for key in keys for part in (F.lit(key).cast("long"), F.lit(files[key]))))
        write_table(rows.withColumn(FILE, names[rows[FILE]]), rejects, order=rows.columns, overwrite=True)
    log.warning(
        "%s, and skipped%s:\n%s", report, f" (see {redact(str(rejects))})" if rejects else "", details
    )
