"""A pass for the curves of residuals: their histogram, and their mean along the predictions."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.engine.main_pass import MainPass
from spark_eval.engine.rows import Rows
from spark_eval.spark.columns import literal
from spark_eval.spark.frames import collect_arrow
from spark_eval.spark.hashing import Fingerprint, require_same_rows
from spark_eval.spark.progress import begin_pass
from spark_eval.statistics.curves import Curve

HISTOGRAM_BINS, PREDICTION_BINS = 40, 20
_TAIL = 0.005  # the share of rows at each end that joins the outermost bin
_SAMPLE = 200_000
_HISTOGRAM = 0  # its position among the two binnings


@dataclass(frozen=True)
class ResidualBins:
    """The bins, which all models share so that their histograms can be compared."""

    lowest: float  # where the histogram starts
    width: float
    prediction_edges: list[float]

    @classmethod
    def of(cls, df: DataFrame, rows: int) -> ResidualBins:
        shares = ", ".join(f"{i / PREDICTION_BINS}D" for i in range(1, PREDICTION_BINS))
        quantiles = [
            f"percentile_approx(own_residual, array({_TAIL}D, {1 - _TAIL}D))",
            f"percentile_approx(own_predicted, array({shares}))",
        ]
        sample = df.sample(fraction=min(1.0, _SAMPLE / rows), seed=0)
        (low, high), edges = sample.selectExpr(*quantiles).collect()[0]
        if low == high:
            low, high = low - 0.5, high + 0.5
        return cls(low, (high - low) / HISTOGRAM_BINS, sorted(set(edges)))

    @property
    def sql(self) -> list[str]:
        """SQL for a row's bin in the histogram, and for its bin along the predictions."""
        position = f"(own_residual - {literal(self.lowest)}) / {literal(self.width)}"
        return [
            f"int(greatest(least({position}, {HISTOGRAM_BINS - 1}), 0))",
            " + ".join(f"int(own_predicted > {literal(edge)})" for edge in self.prediction_edges),
        ]

    def histogram(self, sums: pd.DataFrame) -> Curve:
        share = sums["weight"] / sums.groupby("group")["weight"].transform("sum")
        upper_edge = self.lowest + (sums["bin"].to_numpy() + 1) * self.width
        centre = upper_edge - self.width / 2
        return Curve("residual_histogram", sums["group"].to_numpy(), upper_edge, centre, share.to_numpy())

    def along_predictions(self, sums: pd.DataFrame) -> Curve:
        upper_edge = np.array([*self.prediction_edges, np.inf])[sums["bin"].to_numpy()]
        x, y = ((sums[name] / sums["weight"]).to_numpy() for name in ("predicted", "residual"))
        return Curve("residual_vs_prediction", sums["group"].to_numpy(), upper_edge, x, y)


def residual_curves(main: MainPass) -> dict[str, list[Curve]]:
    begin_pass("Sampling residuals")
    manifest, df = main.rows.manifest, main.rows.one_per_model(["predicted", "residual"])
    bins = ResidualBins.of(df, main.fingerprint.rows)
    begin_pass("Binning residuals")
    sums = _sums_by_bin(main.rows, df, bins)
    is_once = (
        (sums["slicing"] == 0) & (sums["binning"] == _HISTOGRAM) & (manifest.is_long | (sums["model"] == 0))
    )
    seen = Fingerprint(*(int(sums.loc[is_once, name].sum()) for name in ("rows", "checksum")))
    require_same_rows(main.fingerprint, seen)

    sums["group"] = 0
    for slicing in manifest.slicings_with_curves:
        known, in_slicing = main.group_hashes[slicing], sums["slicing"] == slicing
        sums.loc[in_slicing, "group"] = known.groups[
            pd.Index(known.hashes).get_indexer(sums.loc[in_slicing, "hash"])
        ]
    names = list(main.statistics.models)
    curves: dict[str, list[Curve]] = {}
    for (model, binning), bin_sums in sums.sort_values("bin").groupby(["model", "binning"]):
        curve = bins.histogram(bin_sums) if binning == _HISTOGRAM else bins.along_predictions(bin_sums)
        curves.setdefault(names[model], []).append(curve)
    return curves


def _sums_by_bin(rows: Rows, df: DataFrame, bins: ResidualBins) -> pd.DataFrame:
    hashes = [rows.group_hash(slicing) or "0L" for slicing in rows.manifest.slicings_with_curves]
    weight = rows.weight_sql(rows.manifest.weight) or "1D"
    sums = {
        "rows": "1L",
        "checksum": "checksum",
        "weight": weight,
        "predicted": f"{weight} * own_predicted",
        "residual": f"{weight} * own_residual",
    }
    binned = (
        df.selectExpr("*", f"posexplode(array({', '.join(hashes)})) AS (slicing, hash)")
        .selectExpr("*", f"posexplode(array({', '.join(bins.sql)})) AS (binning, bin)")
        .groupBy("model", "slicing", "hash", "binning", "bin")
        .agg(*(F.expr(f"sum({sql}) AS {name}") for name, sql in sums.items()))
    )
    return collect_arrow(binned).to_pandas()
