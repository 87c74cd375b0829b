"""Everything that older stored formats need.

What they lack is filled in by the rules they were written under.
"""

from __future__ import annotations

import copy
import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from spark_eval.base.wording import join_words
from spark_eval.decisions.selection.decision import headline_of, undecided_among
from spark_eval.evaluation.schemas import FLAGS
from spark_eval.metrics.registry import direction_of
from spark_eval.monitoring.state import PeriodState
from spark_eval.statistics.counts import Counts

Plain = dict[str, Any]
Frames = dict[str, pd.DataFrame]
# Until format 3, these words began a name like any other unless `across` followed.
_NAME_LIKE_A_SPREAD = re.compile(
    r"(?:gap|ratio)\s+of\s(?![^<>=≤≥]*\sacross\s)[^<>=≤≥\[]*[^<>=≤≥\[\s]", re.IGNORECASE
)


def upgrade_result(kind: str, stored: Mapping[str, Any], frames: Frames) -> tuple[Plain, Frames]:
    """One stored result's fields and tables, as the newest release has them."""
    plain = copy.deepcopy(dict(stored))
    if kind in ("evaluation", "pooled") and "output_warnings" not in plain:
        _upgrade_evaluation(plain)
    if kind in ("evaluation", "pooled") and frames["flags"].empty:
        frames = {**frames, "flags": flags_from_notes(frames)}
    if kind == "selection" and "promote" not in plain:
        _upgrade_selection(plain, frames)
    if kind == "selection" and "explanation" not in plain:
        _split_reason(plain)
    if kind in ("selection", "tuning"):
        frames = _with_names_quoted(plain["settings"], frames)
    return plain, frames


def _upgrade_evaluation(plain: Plain) -> None:
    settings = plain["settings"]
    if "own_metrics" not in settings:  # A custom metric may have a name that became built-in later.
        directions = settings["directions"].items()
        settings["own_metrics"] = {name: None for name, known in directions if direction_of(name) != known}
    by_model = {
        model: [text for text in plain.get("warnings", []) if f"odel {model!r}" in text]
        for model in settings["models"]
    }
    plain["output_warnings"] = {model: texts for model, texts in by_model.items() if texts}


def flags_from_notes(frames: Frames) -> pd.DataFrame:
    """Earlier runs have no table of flags, and said these things only in their notes, in these words."""
    phrases = {
        "heavy_tails": ("metrics", "the errors have heavy tails"),
        "few_clusters": ("metrics", "clusters: the interval is rough"),
        "few_disagreements": ("comparison", "the models disagree on fewer than"),
    }
    flags = {
        flag: [phrase in (note or "") for note in frames[table]["note"]]
        for flag, (table, phrase) in phrases.items()
    }
    return FLAGS.from_columns(frames["metrics"].assign(**flags))


def _upgrade_selection(plain: Plain, frames: Frames) -> None:
    """Before `promote` was stored, any winner but the baseline was promoted, unless `confirm_on` held it
    back.
    """
    settings = plain["settings"]
    plain["verdict"] = plain.get("verdict") or _first_verdict(plain, frames)
    is_held_back = plain["verdict"] in ("not_confirmed", "not_enough_evidence")
    plain["promote"] = plain["winner"] not in (None, settings["baseline"]) and not is_held_back
    plain["unconfirmed_on"] = settings.get("confirm_on") if is_held_back and plain["winner"] else None
    settings["confident_as_given"] = settings["confident"] or None  # False was the default, and no choice.


def _first_verdict(plain: Plain, frames: Frames) -> str:
    """The verdict of a run from before verdicts were stored."""
    models, checks, settings = frames["selection"], frames["checks"], plain["settings"]
    undecided, baseline = undecided_among(models, checks), settings["baseline"]
    if plain["winner"] is None:
        return "not_enough_evidence" if undecided else "none_qualifies"
    if len(models) == 1 and checks.empty:
        return "nothing_to_decide"
    if plain["winner"] == baseline:
        return "keep_baseline"
    qualified = set(models["model"][models["feasible"]])
    is_protected = baseline in qualified or (settings["confident"] and baseline in undecided)
    rivals = {baseline} if is_protected else qualified
    return "within_noise" if rivals.intersection(plain["tied"] + plain["indistinguishable"]) else "ship"


def _with_names_quoted(settings: Plain, frames: Frames) -> Frames:
    quoted = {}
    for text in settings["subject_to"]:
        if name := _NAME_LIKE_A_SPREAD.match(text):
            quoted[text] = f"`{name[0].replace('`', '``')}`{text[name.end() :]}"
    settings["subject_to"] = [quoted.get(text, text) for text in settings["subject_to"]]
    return {
        name: table.replace({"constraint": quoted}) if quoted and "constraint" in table else table
        for name, table in frames.items()
    }


def _split_reason(plain: Plain) -> None:
    """Earlier runs stored only the whole reason, and the views need its parts."""
    winner, text = plain["winner"], plain["reason"]
    headline = headline_of(plain["verdict"], winner, bool(plain["tied"]), plain.get("unconfirmed_on"))
    for opening in (headline, f"{winner} wins", f"{winner} stays"):
        text = text.removeprefix(f"{opening}. ")
    text = text.replace("No model qualifies: none", "None", 1).removeprefix("No model qualifies: ")
    others = text.split(plain["on_confirmation"]) if plain.get("on_confirmation") else [text]
    plain["explanation"], plain["on_choice"] = text, join_words(*map(str.strip, others))
    notes = [*plain.get("warnings", []), *plain["notes"]]
    plain["further_notes"] = [note for note in notes if note not in plain["reason"]]


def upgrade_period(stored: Mapping[str, Any]) -> Plain:
    """Fill in the fields that earlier periods lack."""
    keywords = stored.get("model_keywords") and {"lower_is_better": None, **stored["model_keywords"]}
    return {"sketch": None, "derived_slices": [], **stored, "model_keywords": keywords}


def labels_surely_given(state: PeriodState, model: str | None) -> int:
    """A lower bound on the labels in the data, for a period of format 1.

    That format does not record which labels came from `missing_label`. But those are all of one class.
    """
    rows, labelled = state.rows(model)
    counts = state.rollups[model or state.models[0]].population(None).whole()
    if labelled < rows or not isinstance(counts, Counts):
        return labelled if labelled < rows else 0
    return int(max(labelled - counts.each_class().positives[0].max(), 0))
