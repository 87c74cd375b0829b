"""The Spark side of the sorted pass: send the rows to Python workers, and run a function on each sorted
block.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
from pyspark.sql import DataFrame

from spark_eval.engine.deferred import Deferred
from spark_eval.ranks.score_ranges import SortedWork, with_cuts
from spark_eval.spark.exceptions import explaining_size_limits
from spark_eval.spark.hashing import CHECKSUM_BITS, Fingerprint, require_same_rows
from spark_eval.spark.progress import begin_pass
from spark_eval.spark.sessions import ship_worker_code
from spark_eval.workers.packing import (
    BUCKET,
    BUCKET_BITS,
    CHECKSUM,
    FINGERPRINT_LIST,
    MODEL,
    ScoreList,
    SortPlan,
    pack,
)
from spark_eval.workers.row_encoding import Arrays, RowEncoding, from_bytes
from spark_eval.workers.score_blocks import BlockTasks

BlockResults = list[Iterator[Arrays]]
"""The blocks' results for each score list. They are unpacked only when they are read."""
_BLOBS = "list int, part int, blob binary"
_TARGET_BITS, _MODEL_BITS = 14, 12
MAX_OFFSETS_IN_A_PIECE = 32  # groups times weightings, which take 1 KB


def run_sorted_pass(
    purpose: str, *works: SortedWork, deferred: Sequence[Deferred] = ()
) -> list[BlockResults]:
    """Run several `SortedWork`s of one main pass in one scan. `purpose` is shown as its progress.

    The results of the `deferred` work follow theirs, each as one list.
    """
    ship_worker_code()
    sources, main = [work.source for work in works], works[0].source.main
    dataset = sources[0].dataset if len({source.dataset for source in sources}) == 1 else None
    expected, df = main.fingerprint_of(dataset), main.rows.df
    if main.rows.dataset_sql and dataset is not None:
        df = df.where(main.rows.is_in_dataset(dataset))
    bits_by_sql = {CHECKSUM: CHECKSUM_BITS} | ({MODEL: _MODEL_BITS} if main.rows.manifest.is_long else {})
    plans = [
        _sort_plan(work, score_lists, dataset, bits_by_sql)
        for work, score_lists in zip(works, with_cuts(sources, df), strict=True)
    ]
    if all(len(plan.groups_with_offsets) * len(plan.weights) <= MAX_OFFSETS_IN_A_PIECE for plan in plans):
        plans = [replace(plan, offsets_in_pieces=True) for plan in plans]
    encoding, reductions = _row_encoding(plans, deferred, bits_by_sql), [work.reduction for work in deferred]
    tasks = BlockTasks(plans, [work.process for work in works], [work.merge for work in works], reductions)
    begin_pass(purpose)
    packed = df.selectExpr(*encoding.sql).mapInArrow(
        partial(pack, plans, encoding, reductions=reductions), _BLOBS
    )
    sizes = [*(len(plan.score_lists) for plan in plans), *(1 for _ in deferred)]
    by_list = iter(_collected(_process_blocks(packed, tasks), sum(sizes), expected))
    return [list(islice(by_list, size)) for size in sizes]


def _sort_plan(
    work: SortedWork, score_lists: list[ScoreList], dataset_read: str | None, bits_by_sql: dict[str, int]
) -> SortPlan:
    """The plan for one work. Adds the small integers that it reads to `bits_by_sql`."""
    source, main, target, only = work.source, work.source.main, None, None
    if any(score_list.target is not None for score_list in score_lists):
        target = main.plan.task.sort_target(main.statistics)
        if not main.plan.task.has_lists:
            bits_by_sql[target] = _TARGET_BITS
    if work.merge:
        bits_by_sql[BUCKET] = BUCKET_BITS
    if main.rows.dataset_sql and source.dataset is not None and dataset_read is None:
        only = main.rows.is_in_dataset(source.dataset)
        bits_by_sql[only] = 1
    lookups = [main.group_hashes[slicing].lookup(bits_by_sql) for slicing in source.slicings]
    weights = [main.rows.weight_sql(weight) for weight in source.weights]
    has_buckets = work.merge is not None
    return SortPlan(
        score_lists, source.groups, lookups, weights, target, has_buckets, only, work.slicings_with_offsets
    )


def _row_encoding(
    plans: Sequence[SortPlan], deferred: Sequence[Deferred], bits_by_sql: dict[str, int]
) -> RowEncoding:
    score_lists = [score_list for plan in plans for score_list in plan.score_lists]
    numbers = [score_list.column for score_list in score_lists if score_list.entry is None]
    numbers += [weight for plan in plans for weight in plan.weights if weight]
    lists = [score_list.column for score_list in score_lists if score_list.entry is not None]
    lists += [plan.target for plan in plans if plan.target and plan.target not in bits_by_sql]
    for work in deferred:
        numbers, bits_by_sql = [*numbers, *work.numbers], {**bits_by_sql, **work.bits_by_sql}
    return RowEncoding.of(numbers, bits_by_sql, lists)


def _process_blocks(packed: DataFrame, tasks: BlockTasks) -> DataFrame:
    # Lambdas, since Spark would evaluate the methods' type hints.
    blocks = packed.repartition("list", "part").groupBy("list", "part")
    has_ranges = any(score_list.cuts for plan in tasks.plans for score_list in plan.score_lists)
    if has_ranges and not tasks.plans[0].offsets_in_pieces:
        # Spark shuffles the rows once and reads that twice: to add each range up, and then to sort it.
        sums = blocks.applyInPandas(lambda pieces: tasks.summed(pieces), _BLOBS)
        offsets = sums.groupBy("list").applyInPandas(lambda ranges: tasks.offsets(ranges), _BLOBS)
        both = blocks.cogroup(offsets.groupBy("list", "part"))
        results = both.applyInPandas(
            lambda pieces, offsets_of_block: tasks.processed(pieces, offsets_of_block), _BLOBS
        )
    else:
        results = blocks.applyInPandas(lambda pieces: tasks.processed(pieces), _BLOBS)
    if any(tasks.merge_functions):
        return results.groupBy("list", "part").applyInPandas(lambda parts: tasks.merged(parts), _BLOBS)
    return results


def _collected(results: DataFrame, lists: int, expected: Fingerprint) -> BlockResults:
    """Collect the results, and check that the pass saw the same rows as the main pass."""
    by_list: list[list[bytes]] = [[] for _ in range(lists)]
    seen = {0: np.zeros(2, dtype=np.int64)}  # by reading
    with explaining_size_limits():
        for score_list, part, blob in results.collect():
            if score_list == FINGERPRINT_LIST:
                seen[part] = seen.get(part, 0) + from_bytes(blob)["seen"]
            else:
                by_list[score_list].append(blob)
    for counted in seen.values():
        require_same_rows(expected, Fingerprint(*counted.tolist()))
    return [map(from_bytes, map(zlib.decompress, blobs)) for blobs in by_list]
