"""Fits a scikit-learn estimator inside a Spark task."""

from __future__ import annotations

import pickle
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

SCHEMA = "fold int, ids binary, outputs binary, warning string, error string"
NOT_TESTED = -1


@dataclass(frozen=True)
class FitTask:
    """Reads the columns id, fold, y, key0... and x0..., and gives a row of SCHEMA for each fold.

    A fold trains on every row of another fold. Its outputs are a matrix of doubles: the encoded
    prediction, then the scores, if any.
    """

    estimator: bytes
    folds: list[int]
    features: list[str] | None  # None for one column of arrays
    classes: list[Any]
    positive: int | None
    most_rows: int

    def run(self, batches: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        fold = self.folds[0]
        answers: list[tuple[Any, ...]] = []
        try:
            rows = self._gathered(batches)
            x, y = self._inputs(rows)
            for fold in self.folds:
                tested = (rows["fold"] == fold).to_numpy()
                with warnings.catch_warnings(record=True) as caught:
                    warnings.simplefilter("always", UserWarning)
                    model = pickle.loads(self.estimator).fit(x[~tested], y[~tested])
                    outputs = self._outputs(model, x[tested]).astype("<f8")
                ids = rows["id"].to_numpy("<i8")[tested]
                warned = [
                    str(warning.message) for warning in caught if issubclass(warning.category, UserWarning)
                ]
                answers.append((fold, ids.tobytes(), outputs.tobytes(), next(iter(warned), None), None))
        except ModuleNotFoundError as error:
            answers = [(fold, None, None, None, f"install {error.name!r} on the workers, which lack it.")]
        except Exception as error:
            answers = [(fold, None, None, None, f"{type(error).__name__}: {error}")]
        yield pd.DataFrame(answers, columns=["fold", "ids", "outputs", "warning", "error"])

    def _gathered(self, batches: Iterable[pd.DataFrame]) -> pd.DataFrame:
        """All rows, in an order that does not depend on the partitioning, since many estimators depend on the
        order.
        """
        held, count = [], 0
        for batch in batches:
            held.append(batch)
            count += len(batch)
            if count > self.most_rows:
                raise MemoryError(f"the fold has more than {self.most_rows:,} rows. Use a lower ratio.")
        rows = pd.concat(held, ignore_index=True)
        if rows["y"].isna().any():
            raise ValueError("the fold has labels that are not in df.")
        keys = [name for name in rows.columns if name.startswith("key")]
        return rows.sort_values([*keys, "id", "y"], ignore_index=True)

    def _inputs(self, rows: pd.DataFrame) -> tuple[Any, np.ndarray]:
        y = rows["y"].to_numpy()
        y = np.array(self.classes)[y.astype(int)] if self.classes else y
        if self.features is None:
            return np.stack(rows["x0"].tolist()), y
        return pd.DataFrame({name: rows[f"x{index}"] for index, name in enumerate(self.features)}), y

    def _outputs(self, model: Any, x: Any) -> np.ndarray:
        predicted = np.asarray(model.predict(x)).reshape(len(x))
        if not self.classes:
            return predicted[:, None]
        known = pd.Index(self.classes, dtype=object)
        indices = known.get_indexer(predicted.astype(object))
        if (indices < 0).any():
            raise ValueError(
                f"it predicted {predicted[indices < 0][0]}, which is no class. Is it a classifier?"
            )
        if hasattr(model, "predict_proba"):
            # A class that the training rows lack has no column of its own.
            scores = np.zeros((len(x), len(known)))
            scores[:, known.get_indexer(np.asarray(model.classes_, dtype=object))] = model.predict_proba(x)
            return np.column_stack([indices, scores if self.positive is None else scores[:, self.positive]])
        if hasattr(model, "decision_function") and self.positive is not None:
            towards_positive = model.classes_[1] == self.classes[self.positive]
            return np.column_stack([indices, model.decision_function(x) * (1 if towards_positive else -1)])
        return indices[:, None]
