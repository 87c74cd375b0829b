"""Audits a split that holds out each group's latest rows, whose parts share groups and times on purpose."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.base.errors import counted
from spark_eval.spark.columns import literal, quoted
from spark_eval.splits.audit.split_audit import FAILED, PASSED, WARNING, Finding, finding
from spark_eval.splits.time_axis import position_sql


class GroupOrders(NamedTuple):
    disordered: int  # groups in which a row of a later part comes before one of an earlier part
    example: str | None
    fewest: int | None  # rows in the last part, of a group that has rows in the first
    most: int  # of any group

    @property
    def last(self) -> int | None:
        """How many rows every group has held out, if the split looks made that way."""
        return self.most if not self.disordered and self.fewest == self.most else None


def group_orders(
    rows: DataFrame, part: str, parts: Sequence[str], groups: Sequence[T.StructField], time: T.StructField
) -> GroupOrders:
    """`part` is the column that holds one of `parts`, which are in order of time."""
    ids, at = [quoted(field.name) for field in groups], position_sql(time)
    is_in = [f"{part} = {literal(name)}" for name in parts]
    ends = [
        f"{end}(IF({own}, {at}, NULL)) AS {end}_{i}" for i, own in enumerate(is_in) for end in ("min", "max")
    ]
    by_group = rows.groupBy(*(F.expr(f"{sql} AS id_{i}") for i, sql in enumerate(ids))).agg(
        *map(F.expr, [*ends, f"count_if({is_in[-1]}) AS held"])
    )
    pairs = itertools.combinations(range(len(parts)), 2)
    is_disordered = " OR ".join(f"max_{earlier} > min_{later}" for earlier, later in pairs)
    name = f"concat_ws(', ', {', '.join(f'CAST(id_{i} AS STRING)' for i in range(len(ids)))})"
    found = by_group.selectExpr(
        f"count_if({is_disordered})",
        f"min(IF({is_disordered}, {name}, NULL))",
        "min(IF(min_0 IS NULL, NULL, held))",
        "max(held)",
    )
    return GroupOrders(*found.collect()[0])


def as_last_rows(checks: list[Finding], orders: GroupOrders, last: int | None) -> list[Finding]:
    """The checks as they stand for such a split, if it is said to be one, or can be nothing else."""
    shared, timed = (
        next(one for one in checks if one["check"] == name) for name in ("group_overlap", "time_overlap")
    )
    if last is None and (orders.last is None or shared["status"] == PASSED):
        return checks
    if last is None and timed["status"] == PASSED:  # A plain split by time looks the same.
        shared["detail"] += f" If each group's latest rows are held out on purpose, pass last={orders.last}."
        return checks
    held, detail = last or orders.most, "In every group, the parts follow each other in time."
    if orders.disordered:
        detail = (
            f"In {counted(orders.disordered, 'group')}, such as {orders.example}, a row is held out that is "
            "earlier than one of a part before it."
        )
    order = finding(
        "order_in_group", timed["column"], FAILED if orders.disordered else PASSED, orders.disordered, detail
    )
    is_even = orders.most <= held and orders.fewest in (None, held)
    detail = (
        f"Each group's last {counted(held, 'row is', 'rows are')} held out, so groups are in several parts."
    )
    if not is_even:
        detail = (
            f"Groups have from {orders.fewest or 0:,} to {orders.most:,} rows in the last part, not {held:,}."
        )
    sizes = finding("last_rows", shared["column"], PASSED if is_even else FAILED, orders.most, detail)
    if timed["status"] == FAILED:
        leak = "Other groups' later rows are in an earlier part, so a model can learn from the future."
        timed.update(status=WARNING, detail=timed["detail"].replace("Use split_by_time.", leak))
    return [one for check in checks for one in ([sizes, order] if check is shared else [check])]
