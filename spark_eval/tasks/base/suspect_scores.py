"""What looks wrong about a binary model. It is read off sums that the main pass gathers on the way."""

from __future__ import annotations

import math
from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from spark_eval.statistics.arrays import Array
from spark_eval.statistics.counts import POSITIVE, Counts
from spark_eval.statistics.measures import ROWS, Measure, Term, Weight
from spark_eval.statistics.ranks import ROC_AUC, Ranks
from spark_eval.statistics.rollup import Rollup

# A model has the field of a term only where that term's check applies.
_SCORES = Term("score", "{sorted}")
_SQUARES = Term("squared_score", "{sorted} * {sorted}")
_OUTSIDE = Term("no_probability", "{cut_at_default} NOT BETWEEN 0 AND 1", "count")
_SAYS_YES = Term("predicted_positive", "{predicts_positive}", "count")
_SCORES_OF_YES = Term("score_of_predicted_positive", "IF({predicts_positive}, {sorted}, 0D)")
_LEAST_OF_YES = Term("score_of_predicted_positive", "IF({predicts_positive}, {sorted}, NULL)", "least")
_LARGEST_OF_NO = Term("score_of_predicted_negative", "IF({predicts_positive}, NULL, {sorted})", "largest")
SCORE_TERMS = (_SCORES, _SQUARES, _OUTSIDE, _SAYS_YES, _SCORES_OF_YES, _LEAST_OF_YES, _LARGEST_OF_NO)

# An AUC is suspect if it is this low, or else so many standard errors below a half.
_FAR_BELOW_CHANCE, _STANDARD_ERRORS = 0.3, 3.5


class ScoreSuspicions:
    """Over all of a model's rows, each counted once."""

    def __init__(self, name: str, rollup: Rollup, overall: Array, actual: Array, positive: str) -> None:
        """`overall` has each dataset's overall group, and `actual` each cell's class."""
        self.name, self.rollup, self.overall, self.positive = name, rollup, overall, positive
        self.cells = np.isin(rollup.groups, overall)
        self.actual = actual[self.cells]
        self.rows = self._by_label(ROWS)

    def notes(self, auc_weight: Weight | None, reads_threshold: bool) -> Iterator[str]:
        has = self.rollup.has
        if has(_SCORES) and self._is_below_chance(self._auc(auc_weight)):
            yield (
                f"Model {self.name!r} looks reversed: rows of the positive class {self.positive} tend to get "
                "lower scores than the others. If its classes are in another order, give that order in "
                "classes=; if its score is for the other class, check positive=."
            )
        elif has(_SAYS_YES) and self._is_below_chance(self._balanced_accuracy()):
            yield (
                f"Model {self.name!r} looks reversed: it predicts {self.positive} more often for rows of the "
                "other class than for rows of that class. If it predicts indices, give the class of each in "
                "classes=."
            )
        if has(_SCORES_OF_YES) and self._scores_disagree():
            yield (
                f"The scores and the predictions of model {self.name!r} disagree: no threshold on the scores "
                f"comes close to the predictions. scores= must be the score of the positive class "
                f"{self.positive}, not the confidence in whichever class was predicted. For a pair of "
                "scores, check their order in classes=."
            )
        if reads_threshold and has(_OUTSIDE) and (outside := int(self._by_label(_OUTSIDE).sum())):
            yield (
                f"The scores of model {self.name!r} are outside 0 to 1 in {outside:,} of "
                f"{int(self.rows.sum()):,} rows, but are cut at the default threshold of 0.5. Pass "
                "logits=True for logits, or give threshold=, such as 0 for margins."
            )

    def _of_cells(self, term: Term) -> Array:
        return self.rollup.of_cells(term)[self.cells]

    def _by_label(self, term: Term) -> Array:
        return np.bincount(self.actual, self._of_cells(term), 2)

    def _is_below_chance(self, auc: float) -> bool:
        if self.rows.min() < 2:
            return False
        standard_error = math.sqrt((self.rows.sum() + 1) / (12 * self.rows.prod()))
        return auc <= _FAR_BELOW_CHANCE or auc < 0.5 - _STANDARD_ERRORS * standard_error

    def _auc(self, weight: Weight | None) -> float:
        """The exact one where it was computed, or else that of two normal curves with the scores' moments."""
        ranks = self.rollup.model.ranks
        if ranks is not None and Measure(ROC_AUC, weight).name in ranks.column_names:
            values = Ranks.read(self.rollup, [ROC_AUC], weight)[ROC_AUC][self.overall, 0]
            counts = self.rollup.population(None).whole()
            assert isinstance(counts, Counts)
            evidence = np.minimum(counts.positives, counts.negatives)[self.overall] * ~np.isnan(values)
            return float(np.average(np.nan_to_num(values), weights=evidence)) if evidence.any() else math.nan
        means, squares = (self._by_label(term) / self.rows for term in (_SCORES, _SQUARES))
        # With no spread at all, a gap that is mere rounding must not count.
        spread = math.sqrt(np.maximum(squares - means**2, 0).sum() + 1e-14 * squares.sum())
        return NormalDist().cdf(np.diff(means)[0] / spread) if spread else math.nan

    def _balanced_accuracy(self) -> float:
        rates = self._by_label(_SAYS_YES) / self.rows
        return float(0.5 + (rates[POSITIVE] - rates[1 - POSITIVE]) / 2)

    def _scores_disagree(self) -> bool:
        """Thresholds that differ by segment make the two sides overlap, but not as far as their means."""
        says_yes, of_yes = self._of_cells(_SAYS_YES).sum(), self._of_cells(_SCORES_OF_YES).sum()
        mean_of_no = (self._of_cells(_SCORES).sum() - of_yes) / (self.rows.sum() - says_yes)
        least_of_yes, largest_of_no = (
            self._of_cells(_LEAST_OF_YES).min(),
            self._of_cells(_LARGEST_OF_NO).max(),
        )
        reaches_means = least_of_yes <= mean_of_no and of_yes / says_yes <= largest_of_no
        return bool(least_of_yes < largest_of_no and reaches_means)
