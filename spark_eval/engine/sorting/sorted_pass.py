"""The Spark side of work that needs a sort: send the rows to Python, and visit every block of them."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np
from pyspark.sql import DataFrame

from spark_eval.engine.main_pass import same_hash
from spark_eval.engine.sorting.block_tasks import BlockTasks
from spark_eval.engine.sorting.packing import (
    BUCKET,
    CHECKSUM,
    FINGERPRINT_LIST,
    MODEL,
    Arrays,
    Lookup,
    Packing,
    ScoreList,
    from_bytes,
    pack,
    to_bytes,
)
from spark_eval.engine.sorting.score_ranges import with_cuts
from spark_eval.engine.sorting.sorted_input import SortedInput, SortedWork
from spark_eval.engine.sorting.wire import WORD_BITS, Wire
from spark_eval.spark.exceptions import explaining_size_limits
from spark_eval.spark.fingerprints import CHECKSUM_BITS, Fingerprint, require_same_rows
from spark_eval.spark.progress import begin_pass
from spark_eval.spark.sessions import ship_worker_code

Kept = list[Iterator[Arrays]]
"""What the visits kept, by list, and unpacked only when it is read."""
_BLOBS = "list int, part int, blob binary"
_TARGET_BITS, _BUCKET_BITS, _MODEL_BITS = 14, 6, 12


def visit_blocks(purpose: str, *works: SortedWork) -> list[Kept]:
    """For each work. All are of one main pass, and share one scan, which is announced as `purpose`."""
    ship_worker_code()
    sources, main = [work.source for work in works], works[0].source.main
    dataset = sources[0].dataset if len({source.dataset for source in sources}) == 1 else None
    expected, df = main.fingerprint_of(dataset), main.rows.df
    if main.rows.dataset_sql and dataset is not None:
        df = df.where(main.rows.is_in_dataset(dataset))
    small = {CHECKSUM: CHECKSUM_BITS} | ({MODEL: _MODEL_BITS} if main.rows.manifest.is_long else {})
    packings = [
        _packing(work, score_lists, dataset, small)
        for work, score_lists in zip(works, with_cuts(sources, df), strict=True)
    ]
    wire = _wire(packings, small)
    tasks = BlockTasks(packings, [work.visit for work in works], [work.merge for work in works])
    begin_pass(purpose)
    kept = _visited(df.selectExpr(*wire.sql).mapInArrow(partial(pack, packings, wire), _BLOBS), tasks)
    by_list = iter(_collected(kept, sum(len(own.score_lists) for own in packings), expected))
    return [list(islice(by_list, len(own.score_lists))) for own in packings]


def _packing(
    work: SortedWork, score_lists: list[ScoreList], dataset_read: str | None, small: dict[str, int]
) -> Packing:
    """`small` gains the whole numbers that the packing reads, with their bits."""
    source, main, target, only = work.source, work.source.main, None, None
    if any(score_list.target is not None for score_list in score_lists):
        target = main.plan.task.sort_target(main.statistics)
        if not main.plan.task.has_lists:
            small[target] = _TARGET_BITS
    if work.merge:
        small[BUCKET] = _BUCKET_BITS
    if main.rows.dataset_sql and source.dataset is not None and dataset_read is None:
        only = main.rows.is_in_dataset(source.dataset)
        small[only] = 1
    lookups = [_lookup(source, slicing, small) for slicing in source.slicings]
    weights = [main.rows.weight_sql(weight) for weight in source.weights]
    return Packing(score_lists, source.groups, lookups, weights, target, work.merge is not None, only)


def _lookup(source: SortedInput, slicing: int, small: dict[str, int]) -> Lookup:
    """A row brings only as much of its hash as tells the groups apart."""
    hashes, groups = source.main.group_hashes[slicing]
    # NumPy sorts 16-bit numbers in linear time.
    groups = groups.astype(np.uint16 if source.groups <= 1 << 16 else np.int32)
    if len(groups) == 1:
        return Lookup(None, to_bytes({"groups": groups}))
    for bits in range(len(groups).bit_length(), WORD_BITS + 1):
        codes = hashes % (2**bits - 1)
        if len(np.unique(codes)) == len(codes):
            column = f"pmod({source.main.rows.group_hash(slicing)}, {2**bits - 1}L)"
            small[column] = bits
            return Lookup(column, to_bytes({"codes": codes, "groups": groups}))
    raise same_hash()


def _wire(packings: Sequence[Packing], small: dict[str, int]) -> Wire:
    score_lists = [one for packing in packings for one in packing.score_lists]
    numbers = [one.column for one in score_lists if one.entry is None]
    numbers += [weight for packing in packings for weight in packing.weights if weight]
    lists = [one.column for one in score_lists if one.entry is not None]
    lists += [own.target for own in packings if own.target and own.target not in small]
    return Wire.of(numbers, small, lists)


def _visited(packed: DataFrame, tasks: BlockTasks) -> DataFrame:
    # Lambdas, since Spark would evaluate the methods' type hints.
    blocks = packed.repartition("list", "part").groupBy("list", "part")
    if any(one.cuts for packing in tasks.packings for one in packing.score_lists):
        # Spark shuffles the rows once and reads that twice: to add each range up, and then to sort it.
        sums = blocks.applyInPandas(lambda pieces: tasks.summed(pieces), _BLOBS)
        offsets = sums.groupBy("list").applyInPandas(lambda ranges: tasks.offsets(ranges), _BLOBS)
        both = blocks.cogroup(offsets.groupBy("list", "part"))
        kept = both.applyInPandas(lambda pieces, told: tasks.visited(pieces, told), _BLOBS)
    else:
        kept = blocks.applyInPandas(lambda pieces: tasks.visited(pieces), _BLOBS)
    if any(tasks.merges):
        return kept.groupBy("list", "part").applyInPandas(lambda parts: tasks.merged(parts), _BLOBS)
    return kept


def _collected(kept: DataFrame, lists: int, expected: Fingerprint) -> Kept:
    by_list: list[list[bytes]] = [[] for _ in range(lists)]
    seen = {0: np.zeros(2, dtype=np.int64)}  # by reading
    with explaining_size_limits():
        for score_list, part, blob in kept.collect():
            if score_list == FINGERPRINT_LIST:
                seen[part] = seen.get(part, 0) + from_bytes(blob)["seen"]
            else:
                by_list[score_list].append(blob)
    for counted in seen.values():
        require_same_rows(expected, Fingerprint(*counted.tolist()))
    return [map(from_bytes, map(zlib.decompress, blobs)) for blobs in by_list]
