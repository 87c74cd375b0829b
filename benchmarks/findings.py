"""How often `find_slices` finds a planted fault, and how often it finds one in noise. No Spark."""

from __future__ import annotations

import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from benchmarks.simulated_findings import (
    SimulatedTable,
    planted_rows,
    random_columns,
    random_losses,
    searched,
)

ROWS = 400_000
TASKS = {"error of 10%": 0.1, "error of 3%": 0.03, "mae": None}
NOISES = (
    *("errors", "rare errors", "nearly all wrong", "heavy tails", "users", "uneven users"),
    *("paired", "paired, users", "flags, 24 errors", "flags, 24 bad users"),
)


def planting(
    seed: int, error: float | None, share: float | None = None, factor: float = 3, users: int = 0
) -> tuple[float, int, bool]:
    """The best overlap, the findings mostly outside the planted rows, and whether the bounds hold the gap."""
    rng = np.random.default_rng([seed, 16])
    columns, unit, own_scale = random_columns(rng, ROWS), np.arange(ROWS), np.ones(ROWS)
    if users:
        unit = rng.integers(0, users, ROWS)
        own_scale = rng.gamma(2, 0.5, users)[unit]
    planted = planted_rows(rng, columns, seed % 3 + 1, share or rng.uniform(0.01, 0.05))
    scale = 1 + (factor - 1) * planted
    found = searched(SimulatedTable(columns, random_losses(rng, scale * own_scale, error), unit), rng)
    means = scale * (error or (2 / np.pi) ** 0.5)
    gaps = np.array([means[own].mean() - means[~own].mean() for own in found.rows])
    strays = sum(planted[own].mean() < 0.1 for own in found.rows)
    return found.overlap(planted), strays, bool(((found.bounds[0] <= gaps) & (gaps <= found.bounds[1])).all())


def finds_in_noise(seed: int, kind: str, rows: int = 20_000, numbers: int = 12) -> bool:
    rng = np.random.default_rng([seed, NOISES.index(kind)])
    columns, unit = random_columns(rng, rows, numbers), np.arange(rows)
    if "flags" in kind:  # Then the slices on offer are the many rows that lack one.
        columns = {f"t{at}": (rng.random(rows) < 0.12) * 1 for at in range(3)}
    if "users" in kind:
        sizes = rng.lognormal(0, 1.5 if "uneven" in kind else 0, rows // 20)
        unit = rng.choice(len(sizes), rows, p=sizes / sizes.sum())
        # Every other feature is the user's own.
        columns |= {name: columns[name][unit] for name in list(columns)[::2]}
    units = unit.max() + 1
    if "flags" in kind:
        error = (rng.random(units) < 24 / units)[unit]
    elif "paired" in kind:
        error = (rng.random(units) < 0.02)[unit]
    elif "users" in kind:
        error = rng.beta(0.3, 2.7, units)[unit]
    else:
        error = np.full(rows, {"rare errors": 0.005, "nearly all wrong": 0.95}.get(kind, 0.1))
    loss = rng.pareto(1.5, rows) if kind == "heavy tails" else random_losses(rng, error, 1)
    if "paired" in kind:  # a little worse on most rows, and far better on a few
        loss = 0.02 - loss + 0.01 * rng.standard_normal(rows)
    return bool(searched(SimulatedTable(columns, loss, unit, "paired" in kind), rng).rows)


def finds_what_it_claims(seed: int, error: float | None, rows: int) -> bool:
    """Plants three conditions with the share and the gap that a search of pure noise says it would find."""
    rng = np.random.default_rng([seed, 17])
    columns, unit = random_columns(rng, rows), np.arange(rows)
    visible = searched(
        SimulatedTable(columns, random_losses(rng, np.ones(rows), error), unit), rng, 1
    ).visible
    assert visible is not None
    planted = planted_rows(rng, columns, 3, visible[0])
    scale = 1 + planted * visible[1] / (error or (2 / np.pi) ** 0.5)
    return (
        searched(SimulatedTable(columns, random_losses(rng, scale, error), unit), rng).overlap(planted) >= 0.5
    )


def trials(trial: Callable[..., Any], count: int, **keywords: Any) -> np.ndarray:
    with ProcessPoolExecutor(2) as pool:
        return np.array(list(pool.map(partial(trial, **keywords), range(count))))


def planted() -> None:
    print(f"1 to 3 conditions, 1% to 5% of {ROWS:,} rows, the loss tripled; 120 trials each")
    cases: dict[str, dict[str, Any]] = {name: {"error": error} for name, error in TASKS.items()}
    for name, keywords in (cases | {"error of 3%, 2,000 users": {"error": 0.03, "users": 2_000}}).items():
        overlap, strays, covers = trials(planting, 120, **keywords).T
        found = f"overlap of 0.8 or more {np.mean(overlap >= 0.8):.1%}"
        print(
            f"  {name}: {found}, a stray finding {np.mean(strays > 0):.1%}, bounds hold {covers.mean():.1%}"
        )


def weaker() -> None:
    print("Trials of 30 with an overlap of 0.8 or more (and of 0.5), by the share and the factor on the loss")
    for name in ("error of 10%", "mae"):
        for share in (0.001, 0.003, 0.01, 0.05):
            rows = (
                trials(planting, 30, error=TASKS[name], share=share, factor=f)[:, 0]
                for f in (1.25, 1.5, 2, 3)
            )
            cells = [f"{np.mean(own >= 0.8):4.0%} ({np.mean(own >= 0.5):4.0%})" for own in rows]
            print(f"  {name}, {share:.1%}, times 1.25, 1.5, 2 and 3: {'  '.join(cells)}")


def noise() -> None:
    print("Pure noise, 20,000 rows; trials of 500 with a finding")
    for kind in NOISES:
        print(f"  {kind}: {trials(finds_in_noise, 500, kind=kind).mean():.1%}")


def visible() -> None:
    print("A fault of the size that would 'probably have been found'; trials of 40 with an overlap of 0.5")
    for name, error in TASKS.items():
        for rows in (20_000, ROWS):
            found = trials(finds_what_it_claims, 40, error=error, rows=rows)
            print(f"  {name}, {rows:,} rows: {found.mean():.0%}")


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    parts = {part.__name__: part for part in (planted, weaker, noise, visible)}
    for part_name in sys.argv[1:] or parts:
        parts[part_name]()
