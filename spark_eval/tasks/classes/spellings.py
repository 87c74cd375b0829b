"""Text classes are assumed to be written in one way each. If the scan finds "1" beside "1.0", they are
merged.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from spark_eval.base.classes import ClassSpace, respelled_numbers, words_among
from spark_eval.base.limits import MAX_CLASSES
from spark_eval.columns.assumptions import Assumption, ScanFacts
from spark_eval.columns.source import SourceColumns
from spark_eval.spark.text_columns import respelled_by_collation

SPELLINGS = ("spellings", "classes")


@dataclass(frozen=True)
class OtherThanPositive:
    """SQL for a binary model's predictions, and for hashes of its negative predictions and labels.

    The scan does not group by binary predictions, so only these hashes can show an unexpected text.
    """

    predicted: str
    prediction_hash: str  # null for the positive class, like the next
    label_hash: str


@dataclass(frozen=True)
class OneSpelling:
    """The assumption that no class is written in two ways."""

    source: SourceColumns
    space: ClassSpace
    collation: str | None
    declared: Sequence[Sequence[str]]  # the classes of each model's scores
    named: Sequence[str]  # further ones that the call names
    binary_models: Sequence[OtherThanPositive]

    @property
    def assumption(self) -> Assumption:
        hashes = [sql for model in self.binary_models for sql in (model.prediction_hash, model.label_hash)]
        return Assumption(SPELLINGS, self._respelled, hashes, hashes)

    def _respelled(self, evidence: ScanFacts) -> dict[str, str] | None:
        """The replacements {text: canonical text} that are needed, or None if there are no new ones."""
        labels = evidence.values_of("label")
        if len(labels) > MAX_CLASSES and self.collation is None:
            return None  # which is refused anyway
        others = [*self.named, *self._predicted(evidence, labels)]
        replacements = {}
        if self.collation is not None:
            texts = [*labels, *(text for model_classes in self.declared for text in model_classes), *others]
            replacements = respelled_by_collation(self.source.df.sparkSession, texts, self.collation)
        replacements = replacements or respelled_numbers([labels, *self.declared], others)
        if replacements.items() <= self.space.respelled.items():
            return None
        return {old: replacements.get(new, new) for old, new in self.space.respelled.items()} | replacements

    def _predicted(self, evidence: ScanFacts, labels: list[str]) -> list[str]:
        """The predicted classes that may be written differently from the labels."""
        if "predicted" in evidence.cells.column_names:
            return evidence.values_of("predicted")
        if self.collation is None and len(words_among([*labels, *self.named])) == len([*labels, *self.named]):
            return []
        doubtful = [model.predicted for model in self.binary_models if _brings_other_text(model, evidence)]
        if not doubtful:
            return []
        values = evidence.rows().selectExpr(f"explode(array({', '.join(doubtful)}))").dropna().distinct()
        return sorted(row[0] for row in values.limit(MAX_CLASSES).collect())


def _brings_other_text(model: OtherThanPositive, evidence: ScanFacts) -> bool:
    predicted, labelled = (
        {evidence.least(sql), evidence.largest(sql)} for sql in (model.prediction_hash, model.label_hash)
    )
    return not predicted <= {*labelled, None}
