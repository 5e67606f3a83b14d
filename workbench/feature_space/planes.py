"""The plane of a feature space in which the class prototypes are easiest to tell apart."""

from dataclasses import dataclass

import numpy as np

from workbench.utils.arrays import Array

# With more prototypes, no plane separates them all, and the principal plane is kept.
MAX_SPREAD_PROTOTYPES = 150
_COLD_START_STEPS = np.geomspace(0.25, 0.01, 60)
_WARM_START_STEPS = np.geomspace(0.1, 0.025, 8)
MAX_ROTATION = 270  # In degrees; each quarter turn replaces both axes.
_MAX_EXACT_SIZE = 300
_SKETCH_SIZE = 12
_RANK_TOLERANCE = 1e-6
_MIN_RESIDUAL = 1e-4  # Relative to the data's norm; less is rounding error.


@dataclass(frozen=True, eq=False)
class Plane:
    """An affine map of features to two coordinates: `(features − center) @ basis`."""

    center: Array
    basis: Array

    def transform_points(self, features: Array) -> Array:
        return features @ self.basis.astype(features.dtype) - self.center @ self.basis

    def lift_points(self, positions: Array) -> Array:
        """Return the features within the plane that map to `positions`."""
        return self.center + positions @ np.linalg.pinv(self.basis)

    def compute_kept_variance(self, features: Array) -> float | None:
        """Return the fraction of the variance of `features` within the plane, if they have any."""
        if len(features) < 2 or not (total := features.var(axis=0, dtype=float).sum()):
            return None
        axes = Plane(self.center, find_principal_axes(self.basis.T, 2))
        return float(axes.transform_points(features).var(axis=0).sum() / total)


def find_principal_axes(rows: Array, count: int) -> Array:
    """Return up to `count` leading right singular vectors of `rows`, as columns.

    Directions without variance are omitted. Large inputs use randomized subspace iteration.
    """
    if min(rows.shape) > _MAX_EXACT_SIZE:
        sketch = np.random.default_rng(0).normal(size=(len(rows), _SKETCH_SIZE)).astype(rows.dtype)
        for _ in range(4):
            sketch = np.linalg.qr(rows @ (rows.T @ sketch))[0]
        rows = sketch.T @ rows
    if not rows.size:
        return np.empty((rows.shape[1], 0))
    rows = rows.astype(float)
    is_wide = len(rows) < rows.shape[1]
    values, vectors = np.linalg.eigh(rows @ rows.T if is_wide else rows.T @ rows)
    count = min(count, int((values > _RANK_TOLERANCE**2 * values[-1]).sum()))
    axes = vectors[:, ::-1][:, :count]
    return rows.T @ axes / np.sqrt(values[::-1][:count]) if is_wide else axes


def compute_polar_factor(matrix: Array) -> Array:
    """Return the nearest matrix with orthonormal columns."""
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right


def _spread_prototypes(coordinates: Array, basis: Array, step_sizes: Array) -> Array:
    """Minimize the mean of 1 / (d² + s²) over pairs, by gradient descent on orthonormal bases.

    d is the projected distance of two rows of `coordinates`, and s is about half the spacing of
    evenly spread points. Unlike the variance, this criterion penalizes coinciding points.
    """
    for step_size in step_sizes:
        positions = coordinates @ basis
        norms = (positions**2).sum(axis=1)
        softening = 2 * norms.mean() / len(positions)
        weights = (norms[:, None] + norms - 2 * positions @ positions.T + softening) ** -2
        direction = coordinates.T @ (weights.sum(axis=1)[:, None] * positions - weights @ positions)
        direction -= basis @ (basis.T @ direction)
        if (length := np.linalg.norm(direction)) > 0:
            basis = compute_polar_factor(basis + step_size * direction / length)
    return basis


def _compute_initial_basis(coordinates: Array) -> Array:
    """Return the principal plane; among equal eigenvalues, the order of the rows decides."""
    weights = np.linspace(1, 0.98, len(coordinates))[:, None]
    basis = find_principal_axes(weights * coordinates, 2)
    # Equidistant prototypes would start on one point, where their repulsion has no direction.
    perturbation = np.random.default_rng(0).normal(size=(len(coordinates), 2))
    offset = coordinates.T @ perturbation
    positions = coordinates @ basis
    signs = np.sign(positions[np.abs(positions).argmax(axis=0), [0, 1]])
    return compute_polar_factor(basis * signs + 0.3 * offset / np.linalg.norm(offset))


def find_best_plane(prototypes: Array, samples: Array, target: Array | None = None) -> Plane:
    """Find the orthogonal projection that keeps the prototypes farthest apart.

    The result depends only on distances, so methods that differ by a rotation look the same.

    Parameters
    ----------
    prototypes : ndarray of shape (n_classes, n_features)
    samples : ndarray of shape (n_samples, n_features)
        Their direction of largest variance completes the plane if the prototypes span none.
    target : ndarray of shape (n_classes, 2), optional
        A layout to start from and to align with, so that related plots resemble each other.

    Returns
    -------
    Plane
        Scaled so that the projected prototypes have a root mean square norm of 1. A column of
        the basis is zero if the data has no variance left for it.
    """
    center = prototypes.mean(axis=0) if len(prototypes) else np.zeros(prototypes.shape[1])
    center = center.astype(float)
    centered = prototypes - center.astype(prototypes.dtype)
    is_spread = 3 < len(prototypes) <= MAX_SPREAD_PROTOTYPES
    basis = find_principal_axes(centered, len(prototypes) - 1 if is_spread else 2)
    if basis.shape[1] > 2:
        coordinates = centered @ basis
        if target is None:
            initial, step_sizes = _compute_initial_basis(coordinates), _COLD_START_STEPS
        else:
            initial, step_sizes = compute_polar_factor(coordinates.T @ target), _WARM_START_STEPS
        basis = basis @ _spread_prototypes(coordinates, initial, step_sizes)
    if basis.shape[1] < 2 and len(samples):
        offsets = samples - center
        residuals = offsets - offsets @ basis @ basis.T
        if np.linalg.norm(residuals) > _MIN_RESIDUAL * np.linalg.norm(offsets):
            basis = np.hstack([basis, find_principal_axes(residuals, 2 - basis.shape[1])])
    is_planar = len(prototypes) > 2 and basis.shape[1] == 2
    basis = np.pad(basis, [(0, 0), (0, 2 - basis.shape[1])])
    positions = Plane(center, basis).transform_points(prototypes)
    if target is not None:
        agreement = positions.T @ (target - target.mean(axis=0))
        signs = np.diag(np.where(agreement.diagonal() < 0, -1, 1))
        basis = basis @ (compute_polar_factor(agreement) if is_planar else signs)
    scale = np.linalg.norm(positions) / max(len(prototypes), 1) ** 0.5
    return Plane(center, basis / (scale if len(prototypes) > 1 and scale else 1))


def rotate_plane(plane: Plane, samples: Array, degrees: float) -> Plane:
    """Turn a plane of `find_best_plane` toward the directions of `samples` that it hides.

    At 90° its axes are the two hidden directions of largest variance, at 180° the next two, and so
    on. An axis stops turning when no direction is left for it.
    """
    scale = np.linalg.norm(plane.basis[:, 0])
    if not (degrees and scale and len(samples)):
        return plane
    turn_count, angle = divmod(degrees, 90)
    axes, offsets = plane.basis / scale, samples - samples.mean(axis=0, dtype=float)
    residuals = offsets - offsets @ axes @ axes.T
    hidden = find_principal_axes(residuals, 2 * int(turn_count) + 2)
    spreads = np.linalg.norm(residuals @ hidden, axis=0)
    axes = np.hstack([axes, hidden[:, spreads > _MIN_RESIDUAL * np.linalg.norm(offsets)]])
    columns = []
    for sequence in (axes.T[0::2], axes.T[1::2]):
        start, *end = sequence[min(int(turn_count), len(sequence) - 1) :][:2]
        radians = np.radians(angle)
        columns.append(np.cos(radians) * start + np.sin(radians) * end[0] if end else start)
    return Plane(plane.center, scale * np.column_stack(columns))
