"""What looks wrong about a binary model, as the statistics of its metrics show it."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from spark_eval.metrics.losses import LOG_LIKELIHOOD
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.counts import NEGATIVE, POSITIVE
from spark_eval.statistics.manifest import Manifest
from spark_eval.statistics.measures import ROWS, Measure, Term, Weight
from spark_eval.statistics.ranks import ROC_AUC, Ranks
from spark_eval.tasks.base.classifier import ClassRollup

# Only where no log loss shows it anyway does a model have this term's field.
_OUTSIDE = Term("no_probability", "{unchecked_score} NOT BETWEEN 0 AND 1", "count")
# These are for a model with both scores and hard predictions.
_SAYS_YES = Term("predicted_positive", "{predicts_positive}", "count")
_SCORES_OF_YES = Term("score_of_predicted_positive", "IF({predicts_positive}, {sorted}, 0D)")
_SCORES_OF_NO = Term("score_of_predicted_negative", "IF({predicts_positive}, 0D, {sorted})")
_LEAST_OF_YES = Term("score_of_predicted_positive", "IF({predicts_positive}, {sorted}, NULL)", "least")
_LARGEST_OF_NO = Term("score_of_predicted_negative", "IF({predicts_positive}, NULL, {sorted})", "largest")
SCORE_TERMS = (_OUTSIDE, _SAYS_YES, _SCORES_OF_YES, _SCORES_OF_NO, _LEAST_OF_YES, _LARGEST_OF_NO)

# An AUC is suspect if it is this low, or else so many standard errors below a half.
_FAR_BELOW_CHANCE, _STANDARD_ERRORS = 0.3, 3.5
# The typical probability of the true class. Scores that are mere noise give it 0.37.
_UNLIKELY = 0.25


class ScoreSuspicions:
    """Over all of a model's rows. The rollup is of the overall groups, and `actual` has each cell's class."""

    def __init__(self, rollup: ClassRollup, manifest: Manifest, actual: Array) -> None:
        self.rollup, self.manifest, self.actual = rollup, manifest, actual
        self.rows = self._by_label(ROWS)
        self.counts = rollup.population(None).whole()

    def notes(self, name: str, reads_threshold: bool) -> Iterator[str]:
        positive = self.manifest.classes.space.shown(self.rollup.classes[POSITIVE])
        if self.rows.min() >= 2 and self._looks_reversed():
            yield (
                f"Model {name!r} looks reversed: it favours the positive class, {positive}, more in rows of "
                "the other class than in its own. If its scores or indices list the classes in another "
                "order, give that order in classes=. If its score is the other class's, give the positive "
                "class's instead, or check positive=."
            )
        if self.rollup.has(_SCORES_OF_YES) and self._scores_disagree():
            yield (
                f"The scores and the predictions of model {name!r} disagree: no threshold on the scores "
                "comes close to the predictions. scores= must be the score of the positive class, "
                f"{positive}, and not the confidence in whichever class was predicted. For a pair of scores, "
                "check their order in classes=."
            )
        if reads_threshold and self.rollup.model.settings.cuts_at_a_half and self._has_scores_outside():
            yield (
                f"Model {name!r} has scores outside 0 to 1, but they are cut at the default threshold of "
                "0.5. Pass logits=True for logits, or give threshold=, such as 0 for margins and for Spark "
                "ML's rawPrediction."
            )

    def _by_label(self, term: Term, weight: Weight | None = None) -> Array:
        return np.bincount(self.actual, self.rollup.of_cells(term, weight), 2)

    def _looks_reversed(self) -> bool:
        standard_error = math.sqrt((self.rows.sum() + 1) / (12 * self.rows.prod()))
        highest_suspect = max(_FAR_BELOW_CHANCE, 0.5 - _STANDARD_ERRORS * standard_error)
        # The AUC of its decisions.
        balanced_accuracy = np.mean([self.counts.tn.sum(), self.counts.tp.sum()] / self.rows)
        auc = self._auc()
        if auc is not None:
            return auc <= highest_suspect or (
                self.rollup.has(_SAYS_YES) and balanced_accuracy <= highest_suspect
            )
        return balanced_accuracy <= highest_suspect or (balanced_accuracy <= 0.5 and self._favours_the_rare())

    def _auc(self) -> float | None:
        """If it was computed: the mean over the datasets, by the size of their rarer class."""
        ranks, weight = self.rollup.model.ranks, self.manifest.metrics.get("roc_auc")
        if ranks is None or Measure(ROC_AUC, weight).name not in ranks.column_names:
            return None
        values = Ranks.read(self.rollup, [ROC_AUC], weight)[ROC_AUC][:, 0]
        evidence = np.minimum(self.counts.positives, self.counts.negatives) * ~np.isnan(values)
        return float(np.average(np.nan_to_num(values), weights=evidence)) if evidence.any() else None

    def _favours_the_rare(self) -> bool:
        """Where one class is rare, reversed scores may all lie on one side of the threshold."""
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

    def _has_scores_outside(self) -> bool:
        if self.rollup.has(_OUTSIDE):
            return bool(self.rollup.of_cells(_OUTSIDE).any())
        likelihoods = self._likelihoods()
        return likelihoods is not None and bool(np.isnan(likelihoods).any())

    def _scores_disagree(self) -> bool:
        """Thresholds that differ by segment make the two sides overlap, but not as far as their means."""
        says_yes = self.rollup.of_cells(_SAYS_YES).sum()
        mean_of_yes = self.rollup.of_cells(_SCORES_OF_YES).sum() / says_yes
        mean_of_no = self.rollup.of_cells(_SCORES_OF_NO).sum() / (self.rows.sum() - says_yes)
        least_of_yes = self.rollup.of_cells(_LEAST_OF_YES).min()
        largest_of_no = self.rollup.of_cells(_LARGEST_OF_NO).max()
        reaches_means = least_of_yes <= mean_of_no and mean_of_yes <= largest_of_no
        return bool(least_of_yes < largest_of_no and reaches_means)
