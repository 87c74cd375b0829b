"""How often `find_slices` finds a planted fault, and how often it finds one in noise. No Spark."""

from __future__ import annotations

import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from tests.simulations.findings import (
    NOISES,
    ROWS,
    SimulatedTable,
    finds_in_noise,
    planted_rows,
    planting,
    random_columns,
    random_losses,
    searched,
)

TASKS = {"error of 10%": 0.1, "error of 3%": 0.03, "mae": None}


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
