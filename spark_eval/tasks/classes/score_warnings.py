"""Warnings that a binary model's scores look reversed, or do not match its predictions."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from spark_eval.metrics.classification import LOG_LIKELIHOOD
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.counts import NEGATIVE, POSITIVE
from spark_eval.statistics.manifest import Manifest
from spark_eval.statistics.measures import ROWS, Measure, Term, Weight
from spark_eval.statistics.ranks import ROC_AUC, Ranks
from spark_eval.tasks.classes.classifier import ClassRollup

# These are for a model with both scores and hard predictions.
_PREDICTED_POSITIVE = Term("predicted_positive", "{predicts_positive}", "count")
_SUM_IF_POSITIVE = Term("score_of_predicted_positive", "IF({predicts_positive}, {sorted}, 0D)")
_SUM_IF_NEGATIVE = Term("score_of_predicted_negative", "IF({predicts_positive}, 0D, {sorted})")
_MIN_IF_POSITIVE = Term("score_of_predicted_positive", "IF({predicts_positive}, {sorted}, NULL)", "least")
_MAX_IF_NEGATIVE = Term("score_of_predicted_negative", "IF({predicts_positive}, NULL, {sorted})", "largest")
SCORE_TERMS = (
    _PREDICTED_POSITIVE,
    _SUM_IF_POSITIVE,
    _SUM_IF_NEGATIVE,
    _MIN_IF_POSITIVE,
    _MAX_IF_NEGATIVE,
)

# An AUC is suspect if it is this low, or else so many standard errors below a half.
_FAR_BELOW_CHANCE, _STANDARD_ERRORS = 0.3, 3.5
# The typical probability of the true class. Scores that are mere noise give it 0.37.
_UNLIKELY = 0.25


class ScoreWarnings:
    """The checks on one model. `rollup` holds the overall groups, and `actual` has each cell's class."""

    def __init__(self, rollup: ClassRollup, manifest: Manifest, actual: Array) -> None:
        self.rollup, self.manifest, self.actual = rollup, manifest, actual
        self.rows = self._by_label(ROWS)
        self.counts = rollup.population(None).whole()

    def notes(self, name: str) -> Iterator[str]:
        positive = self.manifest.classes.space.shown(self.rollup.classes[POSITIVE])
        if self.looks_reversed():
            yield (
                f"Model {name!r} looks reversed: it favours the positive class, {positive}, more in rows of "
                "the other class than in its own. If its scores or indices list the classes in another "
                "order, give that order in classes=. If its score is the other class's, give the positive "
                "class's instead, or check positive=. If low scores mean positive, pass lower_is_better=True."
            )
        if self.rollup.has(_SUM_IF_POSITIVE) and self._scores_disagree():
            yield (
                f"The scores and the predictions of model {name!r} disagree: no threshold on the scores "
                "comes close to the predictions. scores= must be the score of the positive class, "
                f"{positive}, and not the confidence in whichever class was predicted. For a pair of scores, "
                "check their order in classes=."
            )

    def _by_label(self, term: Term, weight: Weight | None = None) -> Array:
        return np.bincount(self.actual, self.rollup.of_cells(term, weight), 2)

    def looks_reversed(self) -> bool:
        if self.rows.min() < 2:
            return False
        standard_error = math.sqrt((self.rows.sum() + 1) / (12 * self.rows.prod()))
        highest_suspect = max(_FAR_BELOW_CHANCE, 0.5 - _STANDARD_ERRORS * standard_error)
        # The AUC of its decisions.
        balanced_accuracy = np.mean([self.counts.tn.sum(), self.counts.tp.sum()] / self.rows)
        auc = self._auc()
        if auc is not None:
            return auc <= highest_suspect or (
                self.rollup.has(_PREDICTED_POSITIVE) and balanced_accuracy <= highest_suspect
            )
        return balanced_accuracy <= highest_suspect or (balanced_accuracy <= 0.5 and self._favours_the_rare())

    def _auc(self) -> float | None:
        """The AUC, if it was computed: its mean over the datasets, weighted by the size of their
        rarer class.
        """
        ranks, weight = self.rollup.model.ranks, self.manifest.metrics.get("roc_auc")
        if ranks is None or Measure(ROC_AUC, weight).name not in ranks.column_names:
            return None
        values = Ranks.read(self.rollup, [ROC_AUC], weight)[ROC_AUC][:, 0]
        evidence = np.minimum(self.counts.positives, self.counts.negatives) * ~np.isnan(values)
        return float(np.average(np.nan_to_num(values), weights=evidence)) if evidence.any() else None

    def _favours_the_rare(self) -> bool:
        """Whether the rare class gets nearly all the probability, as it does when scores are reversed."""
        likelihoods = self._likelihoods()
        if likelihoods is None:
            return False
        common = POSITIVE if self.rows[POSITIVE] > self.rows[NEGATIVE] else NEGATIVE
        is_rare = self.rows.min() < _UNLIKELY * self.rows.sum()
        # A sum above 1 would show that each class gets the higher scores in its own rows.
        is_lopsided = likelihoods[common] < _UNLIKELY and likelihoods[1 - common] > 1 - _UNLIKELY
        return bool(is_rare and is_lopsided and likelihoods.sum() < 1 - 1e-9)

    def _likelihoods(self) -> Array | None:
        """By label, the geometric mean of the probability that it was given; NaN without probabilities."""
        weight = self.manifest.metrics.get("log_loss")
        if Measure(LOG_LIKELIHOOD, weight) not in self.rollup.model.measures:
            return None
        totals = self._by_label(ROWS, weight)
        return np.exp(self._by_label(LOG_LIKELIHOOD, weight) / np.where(totals > 0, totals, 1))

    def _scores_disagree(self) -> bool:
        """Whether the scores of positive and of negative predictions overlap as far as each other's mean.

        Thresholds that differ by segment make them overlap too, but less.
        """
        predicted_positive = self.rollup.of_cells(_PREDICTED_POSITIVE).sum()
        mean_if_positive = self.rollup.of_cells(_SUM_IF_POSITIVE).sum() / predicted_positive
        mean_if_negative = self.rollup.of_cells(_SUM_IF_NEGATIVE).sum() / (
            self.rows.sum() - predicted_positive
        )
        min_if_positive = self.rollup.of_cells(_MIN_IF_POSITIVE).min()
        max_if_negative = self.rollup.of_cells(_MAX_IF_NEGATIVE).max()
        reaches_means = min_if_positive <= mean_if_negative and mean_if_positive <= max_if_negative
        return bool(min_if_positive < max_if_negative and reaches_means)
