"""A selection in a terminal and in a report: the decision, and the charts of its constraints."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from spark_eval.base.errors import counted
from spark_eval.base.wording import format_number, in_parentheses, join_and, join_words, text_if
from spark_eval.decisions.checks import EXEMPT, FAILED, INSUFFICIENT, PASSED
from spark_eval.decisions.selection.decision import SETTLED, Decision, SelectionSettings
from spark_eval.evaluation.goal import MAXIMIZE, Goal, goal_text
from spark_eval.evaluation.views.leaderboard import adjustment_text, lead_over, metrics_table
from spark_eval.evaluation.views.opening import BEST_PHRASES
from spark_eval.evaluation.views.overview import overall_in_order, overview_heading, overview_notes
from spark_eval.evaluation.views.slices import ranked_slices
from spark_eval.evaluation.views.view import MAX_MODELS_SHOWN, EvaluationView, Leaderboard
from spark_eval.metrics.constraints import Constraint
from spark_eval.metrics.grammar import parse_constraints
from spark_eval.metrics.registry import HIGHER, LOWER, ZERO, direction_of, goodness
from spark_eval.views import canvas
from spark_eval.views.blocks import (
    BAD,
    DOUBT,
    GOOD,
    PLAIN,
    Block,
    Card,
    Cell,
    Group,
    Notes,
    Opening,
    Paragraph,
    Picture,
    Section,
    Table,
    TableColumn,
    name_column,
    not_shown,
    number_column,
    reasons_by_model,
)
from spark_eval.views.canvas import FAINT, MUTED, OTHER, LegendEntry, MplStyle
from spark_eval.views.numbers import NumberFormat, format_numbers, format_p_value

_TONES = {
    "ship": GOOD,
    "keep_baseline": GOOD,
    "within_noise": DOUBT,
    "not_tested": DOUBT,
    "in_doubt": BAD,
    "not_enough_evidence": DOUBT,
    "none_qualifies": BAD,
    "not_confirmed": BAD,
    "nothing_to_decide": PLAIN,
}
_MAX_CARDS = 4
_CHECK_BADGES = {PASSED: ("passes", GOOD), FAILED: ("fails", BAD)}
_MAX_WORST_SLICES = 3
if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


MAX_CONSTRAINTS_DRAWN = 6
_FRONT: MplStyle = {"color": FAINT, "linewidth": 1.2, "linestyle": "-"}
_OUTSIDE = "#f8e6d9"


def leaderboard_of(selection: Decision) -> Leaderboard:
    settings, rows = selection.settings, selection.frames["selection"].set_index("model")
    table = pd.DataFrame(
        {"value": rows["objective"], "lower": np.nan, "upper": np.nan, "feasible": rows["feasible"]}
    )
    least = ZERO if direction_of(settings.objective.lower()) == ZERO else LOWER
    direction, has_winner = HIGHER if settings.goal == MAXIMIZE else least, selection.winner is not None
    return Leaderboard(settings.objective, direction, table, settings.baseline, has_winner, settings.facts)


def verdict_blocks(selection: Decision, lead: str = "", basis: str = "") -> Group:
    """The goal, the decision, and why each other model lost."""
    rows, by_value = selection.frames["selection"], selection.settings.by_value
    losers, exceptions = rows[~rows["selected"]], text_if(by_value, f" except for {join_and(by_value)}")
    return Group(
        [
            Paragraph(f"{goal_text(selection.settings)}{exceptions}{in_parentheses(basis)}", "Goal"),
            Paragraph(f"{selection.headline}. {selection.explanation} {lead}", "Decision"),
            reasons_by_model(dict(zip(losers["model"], losers["reason"], strict=True))),
        ]
    )


def run_blocks(selection: Decision, view: EvaluationView, metrics: Sequence[str]) -> list[Block]:
    """A whole run on one screen: the figures behind the decision, the decision, and the other
    results in brief.

    The leaderboard shows the metrics of the goals, and these further `metrics`.
    """
    if view.folds is not None:
        return [
            *view.attached["cross_validation"].blocks(),
            verdict_blocks(selection),
            Notes(selection.further_notes),
        ]
    result, models = view.evaluation, view.leaderboard.models[:MAX_MODELS_SHOWN]
    named = list(
        dict.fromkeys([*(name for goal in view.goals for name in Goal.stored(goal).metrics), *metrics])
    )
    rows = overall_in_order(result.frames["metrics"], [view.dataset], models)
    values = rows[rows["metric"].isin(named) & rows["class"].isna()]
    briefs = {kind: other._brief(view) for kind, other in view.attached.items() if other is not selection}
    notes = [*overview_notes(result, values).texts, *selection.further_notes]
    notes += [
        text
        for brief in briefs.values()
        for block in brief
        if isinstance(block, Notes)
        for text in block.texts
    ]
    briefs = {
        kind: [block for block in brief if not isinstance(block, Notes)] for kind, brief in briefs.items()
    }
    return [
        replace(metrics_table(view, models, named), title=overview_heading(result, rows)),
        Group([*briefs.pop("tuning", []), verdict_blocks(selection, _lead_over_baseline(view))]),
        Group([Paragraph(_worst_slices(view)), *chain(*briefs.values())]),
        Notes(notes),
    ]


def selection_opening(
    selection: Decision, leaderboard: Leaderboard, judged_on: str, untuned: Mapping[str, str]
) -> Opening:
    """`judged_on` is " on dev", or the like. `untuned` says why some models have no feasible threshold."""
    settings, rows = selection.settings, selection.frames["selection"].set_index("model")
    is_plain = selection.winner is not None and selection.verdict in (*SETTLED, "within_noise")
    among = text_if(settings.subject_to, f", among models that {text_if(settings.confident, 'surely ')}meet")
    by_value = (
        [f"Judged by value, with no interval: {join_and(settings.by_value)}."] if settings.by_value else []
    )
    models = leaderboard.top(MAX_MODELS_SHOWN)
    outcomes = [
        leaderboard.model_column(models),
        outcome_column(selection, models),
        number_column(leaderboard.name, format_numbers(rows["objective"][models])),
        name_column(
            "why", [join_words(rows["reason"][model], untuned.get(model, "")) for model in models], "text"
        ),
    ]
    more = not_shown(len(leaderboard.models) - len(models), "model")
    return Opening(
        selection.headline,
        _TONES[selection.verdict],
        rows["reason"].iloc[0] if is_plain else selection.on_choice,  # The badges say the rest.
        goal=f"the {BEST_PHRASES[leaderboard.direction].format(leaderboard.name)}{judged_on}{among}",
        constraints=settings.subject_to,
        rules=[*_baseline_rule(settings), *by_value],
        confirmation=_confirmation_badge(selection),
        limits=_confirmation_table(selection),
        cards=_constraint_cards(selection) if selection.winner is None else (),
        table=Table(outcomes, caption=more, marked=None if selection.winner is None else 0),
        warnings=selection.further_notes,
    )


def checks_tables(selection: Decision, leaderboard: Leaderboard) -> list[Table]:
    """A row per model and a column per constraint."""
    models, tightest = leaderboard.top(MAX_MODELS_SHOWN), tightest_checks(selection)
    columns = [leaderboard.model_column(models)]
    for constraint in parse_constraints(selection.settings.subject_to):
        rows = tightest[tightest["constraint"] == constraint.text].set_index("model").reindex(models)
        columns.append(TableColumn(constraint.text, _check_cells(constraint, rows)))
    return Table(columns).split(across=3)


def _confirmation_badge(selection: Decision) -> Cell | None:
    if not selection.on_confirmation:
        return None
    badges = {
        True: ("Constraints confirmed", GOOD),
        False: ("Not confirmed", BAD),
        None: ("Unconfirmed", DOUBT),
    }
    return Cell(*badges[selection.confirmed], selection.on_confirmation)


def _baseline_rule(settings: SelectionSettings) -> list[str]:
    """A sentence on what it takes to replace the baseline, if it takes more than a better value."""
    needed = settings.min_improvement
    how = join_words(
        f"by {format_number(needed)}" if needed else "", text_if(settings.confident, "beyond noise")
    )
    return (
        [f"A baseline that qualifies must be beaten {how}."] if how and settings.baseline is not None else []
    )


def outcome_column(selection: Decision, models: Sequence[str]) -> TableColumn:
    rows = selection.frames["selection"]
    known = dict.fromkeys(selection.undecided, Cell("undecided", DOUBT))
    known |= dict.fromkeys(rows["model"][rows["feasible"]], Cell("qualifies", PLAIN))
    is_settled = selection.promote or selection.verdict in (*SETTLED, "nothing_to_decide")
    won = Cell("winner", GOOD) if is_settled else Cell(selection.verdict.replace("_", " "), DOUBT)
    badges = [
        won if model == selection.winner else known.get(model, Cell("ruled out", BAD)) for model in models
    ]
    return TableColumn("outcome", badges)


def tightest_checks(selection: Decision, table: str = "checks") -> pd.DataFrame:
    """For each constraint and model, the check with the worst status and then the least `room`."""
    checks, tightest = selection.frames[table], []
    for constraint in parse_constraints(selection.settings.subject_to):
        rows = checks[(checks["constraint"] == constraint.text) & (checks["status"] != EXEMPT)]
        room = constraint.margin_to(rows["value"], rows["bound"])
        severity = rows["status"].map({FAILED: 0, INSUFFICIENT: 1, PASSED: 2})
        rows = rows.assign(severity=severity, room=room).sort_values(
            ["severity", "room"], na_position="first"
        )
        tightest.append(rows.drop_duplicates("model"))
    return pd.concat(tightest) if tightest else checks


def _constraint_cards(selection: Decision) -> list[Card]:
    """Cards for a selection with no winner: how many models meet each constraint, the hardest first."""
    checks, count = tightest_checks(selection), len(selection.frames["selection"])
    met = (checks["status"] == PASSED).groupby(checks["constraint"], sort=False).sum()
    cards = []
    for constraint, passed in met.sort_values(kind="stable").head(_MAX_CARDS).items():
        rows = checks[(checks["constraint"] == constraint) & checks["room"].notna()]
        detail = ""
        if not passed and len(rows):
            nearest = rows.iloc[rows["room"].to_numpy().argmax()]
            detail = (
                f"nearest: {nearest['model']}, at {format_numbers([nearest['value'], nearest['bound']])[0]}"
            )
        cards.append(Card("Models that meet", constraint, f"{passed:,} of {count:,}", detail))
    return cards


def cost_of_constraints(selection: Decision, view: EvaluationView) -> str:
    """A sentence on the best model that the constraints rule out, if it would have won."""
    leaderboard = view.leaderboard
    values, is_out = leaderboard.table["value"], ~leaderboard.table["feasible"].to_numpy()
    goodness_values = goodness(values.to_numpy(), leaderboard.direction)
    ahead = np.flatnonzero(is_out & (goodness_values > goodness_values[0]))
    if not len(ahead):
        return ""
    undecided = selection.undecided
    best, scale = ahead[goodness_values[ahead].argmax()], NumberFormat.of(values)
    return (
        f"{leaderboard.models[best]} has a better {leaderboard.name} ({scale.number(values.iloc[best])}), "
        f"but is {'undecided' if leaderboard.models[best] in undecided else 'ruled out'}."
    )


def _confirmation_table(selection: Decision) -> Table | None:
    """The winner's constraints on the dataset that chose it, and on the one that should confirm it."""
    settings = selection.settings
    if selection.frames["confirmation"].empty:
        return None
    both = pd.concat([tightest_checks(selection, table) for table in ("checks", "confirmation")])
    both = both[both["model"] == selection.winner]
    constraints = parse_constraints(settings.subject_to)
    chosen, confirming = zip(
        *(
            _check_cells(constraint, both[both["constraint"] == constraint.text])
            for constraint in constraints
        ),
        strict=True,
    )
    return Table(
        [
            name_column(f"constraint on {selection.winner}", settings.subject_to),
            TableColumn(f"on {settings.dataset}, which chose it", chosen),
            TableColumn(f"on {settings.confirm_on}", confirming),
        ]
    )


def _check_cells(constraint: Constraint, rows: pd.DataFrame) -> list[Cell]:
    scale, cells = NumberFormat.of([*rows["value"], *rows["bound"]]), []
    for row in rows.to_dict("records"):
        place = [row["slice"]] if constraint.for_each and pd.notna(row["slice"]) else []
        place += [f"class {row['class']}"] if constraint.for_each_class and pd.notna(row["class"]) else []
        ends = (
            (row["lower"], row["upper"])
            if row["lower"] < row["upper"] and not constraint.is_relative
            else (None, None)
        )
        detail = scale.estimate(row["value"], *ends) + "".join(f" for {name}" for name in place)
        detail += text_if(constraint.is_relative, f", bound {scale.number(row['bound'])}")
        cells.append(Cell(*_CHECK_BADGES.get(row["status"], ("too little evidence", DOUBT)), detail))
    return cells


def constraints_section(selection: Decision, leaderboard: Leaderboard) -> Section:
    rows, count = selection.frames["selection"], len(selection.settings.subject_to)
    caption = join_words(
        "The line joins the models that no other beats on both axes.",
        text_if(
            selection.settings.confident, "Intervals were tested, so a point inside the bound may still fail."
        ),
        not_shown(count - MAX_CONSTRAINTS_DRAWN, "plot"),
    )
    picture = Picture(
        constraints_chart(selection.settings.subject_to, tightest_checks(selection), leaderboard),
        f"{leaderboard.name} by constraint",
        caption,
    )
    lead = f"{rows['feasible'].sum():,} of {counted(len(rows), 'model')} qualified."
    return Section("Constraints", [picture, *checks_tables(selection, leaderboard)], lead)


def _lead_over_baseline(view: EvaluationView) -> str:
    """A sentence on the winner's lead, by the same test that the verdict and the report use."""
    winner, baseline = view.leaderboard.leader, view.leaderboard.baseline
    if not view.leaderboard.has_leader or view.judged_by_fact or baseline is None or baseline == winner:
        return ""
    lead = lead_over(view, winner, baseline)
    if pd.isna(lead.difference):
        return ""
    difference = NumberFormat.of([lead.difference], signed=True).estimate(
        lead.difference, lead.test.lower, lead.test.upper
    )
    surely = (
        "" if lead.test.p_value is None else f", {format_p_value(lead.test.p_value)}{adjustment_text(view)}"
    )
    distance = text_if(view.direction == ZERO, " in distance from zero")
    return f"Against the baseline{view.on}, {baseline}: {difference}{distance}{surely}."


def _worst_slices(view: EvaluationView) -> str:
    """A sentence on the slices that are confirmed to be worse, or else on those that could not be tested."""
    if not view.leaderboard.has_leader or view.judged_by_fact or not view.evaluation.settings.slices:
        return ""
    rows = ranked_slices(view)
    kind = "weak" if rows["weak"].any() else "untested"
    rows = rows[rows[kind]].head(_MAX_WORST_SLICES)
    slices = zip(rows["slice"], format_numbers(rows["value"]), rows["rows"], strict=True)
    listed = "; ".join(f"{name} {value} ({view.counted(size)})" for name, value, size in slices)
    untested = text_if(kind == "untested", ", untested")
    return listed and (f"Worst slices by {view.metric_name}{untested}: {listed}")


def constraints_chart(subject_to: list[str], checks: pd.DataFrame, leaderboard: Leaderboard) -> Figure:
    """`checks` has one row for each constraint and model."""
    shown = parse_constraints(subject_to)[:MAX_CONSTRAINTS_DRAWN]
    styles, valued = leaderboard.styles, leaderboard.table["value"].dropna().index
    featured = [model for model in leaderboard.top() if model in valued]
    keys: list[LegendEntry] = [(leaderboard.label(model), styles[model].of_points()) for model in featured]
    if len(featured) < len(valued):
        keys.append((f"{len(valued) - len(featured):,} more", OTHER.of_points()))
    keys += [
        ("Pareto front", _FRONT),
        ("out of bounds", {"color": _OUTSIDE, "linewidth": 9, "solid_capstyle": "butt"}),
    ]
    figure, plots = canvas.panels(len(shown), keys, height=160, most_across=2)

    for axes, constraint in zip(plots, shown, strict=True):
        rows = checks[checks["constraint"] == constraint.text].set_index("model").reindex(leaderboard.models)
        _draw_tradeoff(axes, constraint, rows, leaderboard)
    return figure


def pareto_front(room: np.ndarray, goodness_values: np.ndarray) -> list[int]:
    """The indices of the points that no other point dominates, from the most room to the least."""
    front: list[int] = []
    for point in np.lexsort((-goodness_values, -room)).tolist():
        if np.isfinite(room[point] + goodness_values[point]) and (
            not front or goodness_values[point] > goodness_values[front[-1]]
        ):
            front.append(point)
    return front


def _draw_tradeoff(axes: Axes, constraint: Constraint, rows: pd.DataFrame, leaderboard: Leaderboard) -> None:
    # A relative bound differs by slice, so each value is plotted relative to its own bound.
    x = (rows["value"] - (rows["bound"] - constraint.number) * constraint.is_relative).to_numpy()
    y, styles = leaderboard.table["value"].to_numpy(), leaderboard.styles
    front = pareto_front(constraint.margin_to(x, constraint.number), goodness(y, leaderboard.direction))
    axes.plot(x[front], y[front], drawstyle="steps-post", **_FRONT)
    for row, model in reversed(list(enumerate(leaderboard.models))):
        size = 10 if row == 0 and leaderboard.table["feasible"].iloc[0] else 7.5
        axes.plot([x[row]], [y[row]], **styles[model].of_points(markersize=size))

    drawn = [*(side.number for side in constraint.sides), *x[np.isfinite(x)]]
    pad = 0.12 * (np.ptp(drawn) or abs(constraint.number) or 1)
    left, right = min(drawn) - pad, max(drawn) + pad
    for side in constraint.sides:
        axes.axvspan(side.number, left if side.is_floor else right, color=_OUTSIDE, lw=0, zorder=0)
        axes.axvline(side.number, color=MUTED, linewidth=0.9)
    axes.set_xlim(left, right)
    axes.set_ymargin(0.14)
    label = constraint.subject.removeprefix("the ")
    if constraint.is_relative:
        label += " minus " + ("" if constraint.factor == 1 else f"{constraint.factor:g} of ")
        label += "the baseline's" if constraint.against_baseline else "the overall one"
    label += " in the worst slice" if constraint.for_each else ""
    label += " of the worst class" if constraint.for_each_class else ""
    canvas.label_axes(axes, constraint.text, label, leaderboard.name)
