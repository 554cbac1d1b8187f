"""Anderson acceleration of an EM-like iteration, safeguarded so that the objective never falls.

Each proposal is the combination of recent steps that best cancels their residuals (Walker and Ni
2011). One that lowers the objective, or leaves the parameter space, gives way to a plain step.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from unobserved.numerics.arrays import Floats

_ROUNDING = 8 * float(np.finfo(float).eps)


@dataclass(frozen=True, eq=False)
class Ascent:
    """Where an iteration ended, and how it got there."""

    point: Floats
    history: Floats  #: the objective at the start and at each accepted point; it never falls
    steps: int  #: calls of `step`, refused proposals included
    converged: bool


def ascend(
    step: Callable[[Floats], tuple[float, Floats]],
    start: Floats,
    *,
    tol: float,
    max_iter: int,
    memory: int = 20,
) -> Ascent:
    """Iterate ``step(point) -> (objective at point, next point)`` to a maximum.

    Points are flat arrays, best on a common scale. Outside the parameter space `step` raises
    `numpy.linalg.LinAlgError`; if a plain step leads there, the ascent ends unconverged. It has
    converged when the last sixth of its moves, and at least two, together gained under `tol`:
    at any steady rate, that is more than remains. It also ends when rounding hides the gain of a
    plain step. ``memory=0`` gives the plain iteration.
    """
    point, (value, image) = start, step(start)
    history, steps, converged = [value], 1, False
    moves, changes = np.empty((2, memory, len(start)))
    stored = 0
    while steps < max_iter and not converged:
        proposal = image
        if stored:
            recent = changes[:stored]
            gram = recent @ recent.T + 1e-12 * np.eye(len(recent))
            proposal = image - np.linalg.solve(gram, recent @ (image - point)) @ moves[:stored]
        steps += 1
        try:
            new_value, new_image = step(proposal)
        except np.linalg.LinAlgError:
            new_value = -np.inf
        if not new_value >= value:
            if not stored:
                converged = bool(np.isfinite(new_value))
                break
            stored = 0
            continue
        change = (new_image - proposal) - (image - point)
        if memory and (size := np.linalg.norm(change)):
            moves[stored % memory] = (new_image - image) / size
            changes[stored % memory] = change / size
            stored += 1
        point, value, image = proposal, new_value, new_image
        history.append(value)
        window = max(2, len(history) // 6)
        least = tol + _ROUNDING * abs(float(value))
        converged = len(history) > window and value - history[-1 - window] < least
    return Ascent(point, np.array(history), steps, bool(converged))
