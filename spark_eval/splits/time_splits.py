"""Splits and folds in which the past is trained on and the future tested on."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_eval.base.arguments import whole_number
from spark_eval.base.calendars import Duration
from spark_eval.base.errors import SparkEvalError, counted, listing, warn
from spark_eval.spark.columns import ADDED, Names, is_text, literal, quoted, require_new_column
from spark_eval.spark.frames import spark_frame
from spark_eval.spark.hashing import content_hash, identity_fields, identity_hash
from spark_eval.spark.metadata import GAP, mark_of_parts, with_mark
from spark_eval.spark.progress import with_progress
from spark_eval.spark.text_columns import collation_of
from spark_eval.splits.assignment import refuse_nulls
from spark_eval.splits.leak_guards import refuse_synthetic_rows, require_stable_columns
from spark_eval.splits.lookup import with_sql
from spark_eval.splits.shares import MAX_PARTS, Parts, allocate, part_names, read_parts
from spark_eval.splits.time_axis import DurationLike, Moment, Span, TimeAxis, position_sql, time_field

_DEFAULT_FOLDS = 5


@with_progress
def split_by_time(
    df: DataFrame,
    parts: Parts | Sequence[str] = "auto",
    *,
    time: str,
    cutoffs: Sequence[Moment] | Moment | None = None,
    gap: DurationLike = None,
    output_column: str = "split",
    group: Names = None,
    last: int | Sequence[int] | None = None,
    key: Names = None,
) -> DataFrame:
    """Add a column that names each row's part, with the parts in order of time.

    Args:
        df: A Spark or pandas DataFrame.
        parts: Shares by name, "auto" or "auto-test"; with `cutoffs` or `last`, a list of names.
        time: A timestamp, date or numeric column. Rows of equal time stay together, in the later part.
        cutoffs: Where each part but the first begins.
        gap: Rows this close before a part's start get the part "gap", such as "2 days" or "1 month".
        output_column: The new column's name.
        group, last: Hold out the `last` rows of each `group`, such as a user, for each part but the first.
            `last` may be a list, with a number for each of those parts.
        key: With `last`, of two rows at one time the one with the higher key is the later. By default, a
            hash of the row decides.

    Returns:
        The table with the new column.

    Raises:
        SparkEvalError: For a null time, or cutoffs that do not fit the parts or the column.

    Example:
        >>> parts = se.split_by_time(df, ["train", "test"], time="id", cutoffs=7, gap=1)
        >>> [row.split for row in parts.orderBy("id").collect()]
        ['train', 'train', 'train', 'train', 'train', 'gap', 'test', 'test']
    """
    df = spark_frame(df)
    require_new_column(df.schema, output_column)
    axis = _axis_to_split(df, time)
    if last is not None:
        names = _parts_for_last(parts, cutoffs, gap)
        parted = with_last_rows(axis, names, counts_of(last, names), group, key, output_column)
        return with_mark(parted, output_column, mark_of_parts(names))
    if group is not None or key is not None:
        raise SparkEvalError("group and key are for holding out each group's latest rows. Give last= too.")
    width = axis.duration("gap", gap)
    if cutoffs is None:
        if isinstance(parts, list | tuple):
            raise SparkEvalError(
                "Parts that are only named need cutoffs=. Or give shares: {'train': 0.8, ...}."
            )
        names, shares_for = read_parts(parts)
        _refuse_gap_name(names)
        rows, low, high = axis.extent()
        ranks = list(itertools.accumulate(allocate([rows], shares_for(rows))[0].tolist()))[:-1]
        starts = axis.at_ranks([min(rank, rows - 1) for rank in ranks], low, high)
    else:
        moments = _listed(cutoffs)
        if (
            isinstance(parts, str | Mapping)
            or not isinstance(parts, Sequence)
            or len(parts) != len(moments) + 1
        ):
            raise SparkEvalError(
                f"With {counted(len(moments), 'cutoff')}, parts must be a list of {len(moments) + 1} names, "
                f"earliest first, not {parts!r}."
            )
        names = _refuse_gap_name(part_names(parts))
        starts = axis.positions(moments)
        axis.extent()

    ends = [axis.before(start, width) for start in starts]
    spans: list[Span] = list(zip([None, *starts], [*ends, None], strict=True))
    if empty := [name for name, count in zip(names, axis.count(spans), strict=True) if not count]:
        warn(
            f"No row is in {listing(empty)}. Check the cutoffs or shares, and the gap, against the values of "
            f"{axis.field.name!r}: rows of equal time are never parted."
        )
    branches = (f"WHEN {axis.within(span)} THEN {literal(n)}" for n, span in zip(names, spans, strict=True))
    parted = with_sql(df, {output_column: f"CASE {' '.join(branches)} ELSE {literal(GAP)} END"})
    return with_mark(parted, output_column, mark_of_parts(names))


def _axis_to_split(df: DataFrame, time: str) -> TimeAxis:
    axis = TimeAxis(df, time_field(df.schema, time))
    refuse_synthetic_rows(df)
    require_stable_columns(df, [axis.field], "time")
    return axis


def _parts_for_last(parts: Parts | Sequence[str], cutoffs: object, gap: object) -> list[str]:
    if cutoffs is not None or gap is not None:
        raise SparkEvalError("With last, each group has its own times. Leave cutoffs and gap out.")
    names = ["train", "test"] if parts == "auto" else parts
    if not isinstance(names, list | tuple) or len(names) < 2:
        raise SparkEvalError(f"With last, parts must be a list of names, earliest first, not {parts!r}.")
    return _refuse_gap_name(part_names(names))


@with_progress
def time_folds(
    df: DataFrame,
    folds: int | None = None,
    *,
    time: str,
    cutoffs: Sequence[Moment] | Moment | None = None,
    gap: DurationLike = None,
    window: DurationLike = "expanding",
    horizon: DurationLike = None,
) -> list[tuple[DataFrame, DataFrame]]:
    """A (train, test) pair for each fold. Every training row is earlier than every row of its test.

    Args:
        df: A Spark or pandas DataFrame.
        folds: The rows are cut into one more block than this (5), and all but the first are tested.
        time: A timestamp, date or numeric column.
        cutoffs: Instead of `folds`, where each test block begins.
        gap: Rows this close before a test block are left out of its training rows.
        window: "expanding" trains on all that came before, "sliding" on a stretch as long as the block
            before, and a duration such as "90 days" on that long a stretch.
        horizon: How long each test block is, such as "28 days" or "3 months". Without `cutoffs`, the blocks
            follow each other, and the last ends with the table.

    Returns:
        The pairs, earliest first. `cross_validate` takes them as `folds`.

    Raises:
        SparkEvalError: For a null time, or a fold that would have no training or test rows.

    Example:
        >>> [(train.count(), test.count()) for train, test in se.time_folds(df, 3, time="id")]
        [(2, 2), (4, 2), (6, 2)]
    """
    df = spark_frame(df)
    axis = _axis_to_split(df, time)
    width = axis.duration("gap", gap)
    is_named = isinstance(window, str | None) and window in (None, "expanding", "sliding")
    length = None if is_named else axis.duration("window", window)
    tests = _test_blocks(axis, folds, cutoffs, horizon)
    starts = [start for start, _ in tests]

    ends = [axis.before(start, width) for start in starts]
    firsts: list[float | None] = [None] * len(starts)
    if length is not None:
        firsts = [axis.before(end, length) for end in ends]
    elif window == "sliding":
        firsts[1:] = ends[:-1]
    trains: list[Span] = list(zip(firsts, ends, strict=True))

    counts = axis.count([*trains, *tests])
    if 0 in counts:
        side, fold = divmod(counts.index(0), len(starts))
        raise SparkEvalError(
            f"Fold {fold} of {len(starts)} would have no {('training', 'test')[side]} rows; rows of equal "
            f"{axis.field.name!r} are never parted. Use fewer folds, other cutoffs, a shorter gap or a "
            "longer window, or another horizon."
        )
    pairs = zip(trains, tests, strict=True)
    return [(df.where(axis.within(train)), df.where(axis.within(test))) for train, test in pairs]


def labelled_pair(train: DataFrame, test: DataFrame, column: str) -> DataFrame:
    """One fold as one table, with a column that says train or test."""
    require_new_column(train.schema, column)
    rows = with_sql(train, {column: literal("train")}).union(with_sql(test, {column: literal("test")}))
    return with_mark(rows, column, mark_of_parts(["train", "test"]))


def _test_blocks(
    axis: TimeAxis, folds: int | None, cutoffs: Sequence[Moment] | Moment | None, horizon: DurationLike
) -> list[tuple[float, float | None]]:
    if horizon is None:
        starts = _test_starts(axis, folds, cutoffs)
        return list(zip(starts, [*starts[1:], None], strict=True))
    ahead = axis.duration("horizon", horizon)
    if ahead in (0, Duration(0, 0)):
        raise SparkEvalError(f"horizon must be above 0, not {horizon!r}.")
    if cutoffs is not None:
        blocks = [(start, axis.moved(start, ahead, 1)) for start in _test_starts(axis, folds, cutoffs)]
        if any(later[0] < earlier[1] for earlier, later in itertools.pairwise(blocks)):
            warn("The cutoffs are closer than the horizon, so some rows are tested in several folds.")
        return list(blocks)
    count = whole_number("folds", _DEFAULT_FOLDS if folds is None else folds, 1, MAX_PARTS)
    end = axis.end_after(axis.extent()[2], ahead)
    return list(itertools.pairwise(axis.moved(end, ahead, -back) for back in range(count, -1, -1)))


def _test_starts(axis: TimeAxis, folds: int | None, cutoffs: Sequence[Moment] | Moment | None) -> list[float]:
    if cutoffs is not None:
        moments = _listed(cutoffs)
        if folds not in (None, len(moments)):
            raise SparkEvalError(
                f"Each cutoff starts a fold, but {len(moments)} are given for {folds}. Leave folds out."
            )
        starts = axis.positions(moments)
        axis.extent()
        return starts
    folds = whole_number("folds", _DEFAULT_FOLDS if folds is None else folds, 1, MAX_PARTS)
    rows, low, high = axis.extent()
    if rows <= folds:
        raise SparkEvalError(
            f"{folds} folds by time need at least {folds + 1} rows, but the table has {rows}. Ask for fewer."
        )
    block = rows // (folds + 1)
    return axis.at_ranks(range(rows - folds * block, rows, block), low, high)


def _listed(cutoffs: Sequence[Moment] | Moment) -> list[Moment]:
    moments = list(cutoffs) if isinstance(cutoffs, Sequence) and not isinstance(cutoffs, str) else [cutoffs]
    if not moments:
        raise SparkEvalError("cutoffs is empty. Give at least one, or leave it out.")
    return moments


def _refuse_gap_name(names: list[str]) -> list[str]:
    if GAP in names:
        raise SparkEvalError(f"The name {GAP!r} is kept for the rows between two parts. Choose another.")
    return names


_RANK, _TWINS = f"{ADDED}rank", f"{ADDED}twins"


def counts_of(last: Any, names: Sequence[str]) -> list[int]:
    """The keyword `last` as a number of rows for each part but the first."""
    counts = list(last) if isinstance(last, list | tuple) else [last] * (len(names) - 1)
    if len(counts) != len(names) - 1:
        raise SparkEvalError(
            f"last must be a number, or a list of one for each of {list(names[1:])}, not {last!r}."
        )
    return [whole_number("last", count, 1) for count in counts]


def with_last_rows(
    axis: TimeAxis, names: Sequence[str], counts: Sequence[int], group: Names, key: Names, output_column: str
) -> DataFrame:
    """The split that holds out each group's latest rows, as recommenders are often tested."""
    df = axis.df
    groups, keys = identity_fields(df.schema, group, "group"), identity_fields(df.schema, key, "key")
    if not groups:
        raise SparkEvalError("last holds out the latest rows of each group. Name its column with group=.")
    require_stable_columns(df, groups, "group")
    require_stable_columns(df, keys or df.schema.fields, "key" if keys else None)
    axis.extent()
    refuse_nulls(df, groups, "group")
    refuse_nulls(df, keys, "key")
    # Rows that are alike in every column may swap places, and nobody can tell.
    order = [position_sql(axis.field), *(_names(keys) or [content_hash(df.schema, 0)])]
    # Spark sorts quickly only by the first 8 bytes, in which ids such as customer-123 are all alike.
    texts = [field for field in groups if is_text(field.dataType) and collation_of(field.dataType) is None]
    parts = [*([identity_hash(texts, 0)] if texts else []), *_names(groups)]
    window = f"OVER (PARTITION BY {', '.join(parts)} ORDER BY {' DESC, '.join(order)} DESC)"
    ranked = df.selectExpr("*", f"row_number() {window} AS {_RANK}", f"rank() {window} AS {_TWINS}")
    _check_last_rows(ranked, axis, groups, sum(counts), bool(keys), names[0])
    latest_first = zip(itertools.accumulate(reversed(counts)), reversed(names), strict=False)
    branches = " ".join(f"WHEN {_RANK} <= {end} THEN {literal(name)}" for end, name in latest_first)
    return with_sql(ranked, {output_column: f"CASE {branches} ELSE {literal(names[0])} END"}).drop(
        _RANK, _TWINS
    )


def _names(fields: Sequence[T.StructField]) -> list[str]:
    return [quoted(field.name) for field in fields]


def _check_last_rows(
    ranked: DataFrame,
    axis: TimeAxis,
    groups: Sequence[T.StructField],
    held: int,
    has_key: bool,
    first_part: str,
) -> None:
    """Refuse repeated keys, and warn of leaks across groups and of groups with no training row."""
    position = position_sql(axis.field)
    count, trained, twins, last_trained, first_held = ranked.selectExpr(
        f"count_if({_RANK} = 1)",
        f"count_if({_RANK} = {held + 1})",
        f"count_if({_RANK} != {_TWINS})",
        f"max(IF({_RANK} > {held}, {position}, NULL))",
        f"min(IF({_RANK} <= {held}, {position}, NULL))",
    ).collect()[0]
    if has_key and twins:
        raise SparkEvalError(
            f"The key must be unique, but {counted(twins, 'row has', 'rows have')} the group, the time and "
            "the key of another. Add a column to key, or leave it out."
        )
    if trained and last_trained > first_held:
        warn(
            f"Other groups' later rows stay in {first_part!r}, so a model can learn from what happened "
            "after a row that is held out, such as what became popular. To rule that out, split by time "
            "alone."
        )
    if trained < count:
        warn(
            f"{count - trained:,} of {counted(count, 'group')} by {[field.name for field in groups]} have at "
            f"most {counted(held, 'row')}, and so none in {first_part!r}."
        )
