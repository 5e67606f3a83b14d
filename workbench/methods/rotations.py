"""Solvers for the rotation of whitened sources: FastICA, and L-BFGS on a contrast function."""

from collections import deque
from collections.abc import Callable
from enum import Enum, auto

import numpy as np

from workbench.utils import progress
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError

# Called with the current rotation and the value on the convergence curve.
type StepCallback = Callable[[Array, float], None]
# Maps sources (m, P) to a value and its gradient (m, P).
type Contrast = Callable[[Array], tuple[float, Array]]

FASTICA_TOLERANCE = 1e-4

_CONVERGENCE_WINDOW = 5
_HISTORY_SIZE = 3
# The contrast is far from convex, and the usual scaling of L-BFGS makes steps that are too short.
_INITIAL_STEP_SCALE = 3.0
_MAX_LINE_SEARCH_STEPS = 8
# Rounding hides a smaller decrease of a contrast that is computed in single precision.
_CONTRAST_RESOLUTION = 1e-6


class Status(Enum):
    """Why a solver stopped."""

    CONVERGED = auto()
    ITERATION_LIMIT = auto()
    LINE_SEARCH_FAILED = auto()


def _orthogonalize(matrix: Array) -> Array:
    left, _, right = np.linalg.svd(matrix)
    return left @ right


def run_fastica(
    whitened: Array, initial: Array, max_iter: int, tol: float, on_step: StepCallback
) -> tuple[Array, Status]:
    """Run Hyvärinen's symmetric fixed-point iteration with g = tanh.

    scikit-learn's has no callback, so it can be neither observed nor cancelled.
    """
    rotation, pixel_count = _orthogonalize(initial), whitened.shape[1]
    for _ in range(max_iter):
        activations = np.tanh(rotation.astype(whitened.dtype) @ whitened)
        slopes = 1 - np.vecdot(activations, activations) / pixel_count
        updated = _orthogonalize(
            activations @ whitened.T / pixel_count - slopes[:, None] * rotation
        )
        cosines = np.vecdot(updated, rotation)
        change = float(np.abs(np.abs(cosines) - 1).max())
        # The iteration may negate a row at every step; undoing that keeps live plots steady.
        rotation = updated * np.where(cosines < 0, -1, 1)[:, None]
        on_step(rotation, change)
        if change < tol:
            return rotation, Status.CONVERGED
    return rotation, Status.ITERATION_LIMIT


def apply_step(rotation: Array, skew: Array) -> Array:
    """Multiply `rotation` by the Cayley transform of a skew-symmetric matrix."""
    identity = np.eye(len(skew))
    return np.linalg.solve(identity - skew / 2, (identity + skew / 2) @ rotation)


def evaluate_contrast(contrast: Contrast, whitened: Array, rotation: Array) -> tuple[float, Array]:
    """Return the contrast and its gradient in the `skew` of `apply_step`.

    The value is infinite if either is not finite.
    """
    sources = rotation.astype(whitened.dtype) @ whitened
    try:
        with np.errstate(all="ignore"):
            value, source_gradient = contrast(sources)
            gradient = (source_gradient @ sources.T).astype(np.float64)
    except np.linalg.LinAlgError:
        return np.inf, np.zeros_like(rotation)
    if not np.isfinite(value) or not np.isfinite(gradient).all():
        return np.inf, np.zeros_like(rotation)
    return value, (gradient - gradient.T) / 2


def _compute_direction(gradient: Array, history: deque[tuple[Array, Array]], scale: float) -> Array:
    """Run the two-loop recursion of L-BFGS over past (step, change of gradient) pairs."""
    if not history:
        return -0.2 * gradient / np.abs(gradient).max()
    direction, weights = -gradient, []
    for step, change in reversed(history):
        weights.append(np.vdot(step, direction) / np.vdot(step, change))
        direction = direction - weights[-1] * change
    step, change = history[-1]
    direction = direction * (scale * np.vdot(step, change) / np.vdot(change, change))
    for (step, change), weight in zip(history, reversed(weights), strict=True):
        direction = direction + step * (weight - np.vdot(change, direction) / np.vdot(step, change))
    return direction


def minimize_contrast(
    contrast: Contrast,
    whitened: Array,
    rotation: Array,
    max_iter: int,
    tol: float,
    on_step: StepCallback,
) -> tuple[Array, Status]:
    """Run L-BFGS, re-centered on the rotation at each step, which SciPy's cannot do.

    Raises `WorkbenchError` if the contrast of the initial rotation is not finite.
    """
    value, gradient = evaluate_contrast(contrast, whitened, rotation)
    if not np.isfinite(value):
        raise WorkbenchError("The contrast is not finite; raise kappa, or lower degree or gamma.")
    on_step(rotation, value)
    recent_values = deque([value], _CONVERGENCE_WINDOW + 1)
    history: deque[tuple[Array, Array]] = deque(maxlen=_HISTORY_SIZE)
    scale = _INITIAL_STEP_SCALE
    for _ in range(max_iter - 1):
        if np.abs(gradient).max() < 1e-7:
            return rotation, Status.CONVERGED
        step = _compute_direction(gradient, history, scale)
        expected_decrease = -np.vdot(step, gradient)
        for _ in range(_MAX_LINE_SEARCH_STEPS):
            progress.check_cancelled()
            candidate = apply_step(rotation, step)
            new_value, new_gradient = evaluate_contrast(contrast, whitened, candidate)
            if new_value < value:
                break
            step, scale = step / 3, max(0.8 * scale, 1.0)
        else:
            # At a minimum the search fails too, but then the gradient promises no decrease.
            is_stationary = expected_decrease < max(tol * value, _CONTRAST_RESOLUTION)
            return rotation, Status.CONVERGED if is_stationary else Status.LINE_SEARCH_FAILED
        if np.vdot(step, new_gradient - gradient) > 0:
            history.append((step, new_gradient - gradient))
        rotation, value, gradient = candidate, new_value, new_gradient
        on_step(rotation, value)
        recent_values.append(value)
        mean_decrease = (recent_values[0] - value) / _CONVERGENCE_WINDOW
        if len(recent_values) > _CONVERGENCE_WINDOW and mean_decrease < tol * value:
            return rotation, Status.CONVERGED
    return rotation, Status.ITERATION_LIMIT
