"""t-SNE (van der Maaten and Hinton, 2008) that can be cancelled and resumed from a layout.

scikit-learn's TSNE offers neither, and holds the GIL while it calibrates the affinities.
"""

import numpy as np

from workbench.utils.arrays import Array
from workbench.utils.progress import iterate_with_progress, report_progress

_BLOCK_SIZE = 512
_MAX_EXACT_POINTS = 1200
_GRID_SIZE = 256
# (iterations, exaggeration, momentum)
_EARLY_PHASE = (60, 8.0, 0.5)
_MAIN_PHASE = (200, 1.0, 0.8)


def _find_neighbors(points: Array, count: int) -> tuple[Array, Array]:
    """Return the indices and squared distances of each point's `count` nearest other points."""
    points = (points - points.mean(axis=0)).astype(np.float32)
    norms = np.einsum("ij,ij->i", points, points)
    indices, distances = [], []
    for start in range(0, len(points), _BLOCK_SIZE):
        report_progress("Finding nearest neighbours", start, len(points))
        block = slice(start, start + _BLOCK_SIZE)
        squared = norms[block, None] + norms - 2 * points[block] @ points.T
        np.fill_diagonal(squared[:, start:], np.inf)
        indices.append(np.argpartition(squared, count - 1, axis=1)[:, :count].copy())
        distances.append(np.take_along_axis(squared, indices[-1], axis=1))
    return np.vstack(indices), np.vstack(distances).astype(float)


def compute_affinities(points: Array, perplexity: float) -> tuple[Array, Array]:
    """Return each point's nearest neighbors and their conditional probabilities p(j | i)."""
    neighbors, distances = _find_neighbors(points, min(len(points) - 1, int(3 * perplexity)))
    distances -= distances.min(axis=1, keepdims=True)
    distances /= np.maximum(distances.mean(axis=1, keepdims=True), 1e-300)
    log_precision = np.zeros((len(points), 1))
    for step in 6 * 0.5 ** np.arange(18):  # Bisection on the entropy.
        weights = np.exp(-np.exp(log_precision) * distances)
        weights /= weights.sum(axis=1, keepdims=True)
        entropy = -(weights * np.log(weights + 1e-300)).sum(axis=1, keepdims=True)
        log_precision += np.where(entropy > np.log(perplexity), step, -step)
    return neighbors, weights


def compute_exact_repulsion(positions: Array) -> Array:
    """Return the sum over j of q(i, j)² (y_i − y_j) / Z, where q is the Student kernel."""
    positions = positions.astype(np.float32)
    norms = (positions**2).sum(axis=1)
    kernel = positions @ (-2 * positions.T)
    kernel += norms
    kernel += norms[:, None] + 1
    np.reciprocal(kernel, out=kernel)
    np.fill_diagonal(kernel, 0)
    normalizer = kernel.sum()
    kernel *= kernel
    return (kernel.sum(axis=1)[:, None] * positions - kernel @ positions) / normalizer


def compute_grid_repulsion(positions: Array) -> Array:
    """Approximate `compute_exact_repulsion` by an FFT convolution on a grid, in linear time."""
    size, low = 2 * _GRID_SIZE, positions.min(axis=0)
    spacing = max(np.ptp(positions, axis=0).max(), 1e-9) / (_GRID_SIZE - 2)
    fractions, cells = np.modf((positions - low) / spacing)
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    nodes = ((cells[:, None] + corners) @ (size, 1)).astype(int)
    weights = np.where(corners, fractions[:, None], 1 - fractions[:, None]).prod(axis=2)
    density = np.bincount(nodes.ravel(), weights.ravel(), size**2).astype(np.float32)
    offsets = (np.fft.fftfreq(size, 1 / size) * spacing).astype(np.float32)
    kernel = 1 / (1 + offsets[:, None] ** 2 + offsets**2)
    filters = np.stack([kernel, offsets[:, None] * kernel**2, offsets * kernel**2])
    fields = np.fft.irfft2(np.fft.rfft2(filters) * np.fft.rfft2(density.reshape(size, size)))
    kernel_sums, *forces = (fields.reshape(3, -1)[:, nodes] * weights).sum(axis=2)
    corner_kernel = 1 / (1 + spacing**2 * np.abs(corners[:, None] - corners).sum(axis=2))
    self_interaction = ((weights @ corner_kernel) * weights).sum()
    return np.column_stack(forces) / (kernel_sums.sum() - self_interaction)


def _compute_attraction(positions: Array, neighbors: Array, probabilities: Array) -> Array:
    count = len(positions)
    offsets = [values[:, None] - values[neighbors] for values in positions.T]
    weights = probabilities / (2 * count) / (1 + offsets[0] ** 2 + offsets[1] ** 2)
    forces = [weights * offset for offset in offsets]
    return np.column_stack(
        [f.sum(axis=1) - np.bincount(neighbors.ravel(), f.ravel(), count) for f in forces]
    )


def embed_tsne(points: Array, initial_positions: Array, perplexity: float = 30) -> Array:
    """Embed `points` in two dimensions.

    Parameters
    ----------
    points : ndarray of shape (n_points, n_features)
    initial_positions : ndarray of shape (n_points, 2)
        A layout of any scale, whose global arrangement the result keeps.
    perplexity : float
        The effective number of neighbors; capped at a third of the other points.

    Returns
    -------
    ndarray of shape (n_points, 2)
    """
    count = len(points)
    if count < 5 or not np.ptp(initial_positions, axis=0).any():
        return initial_positions
    neighbors, probabilities = compute_affinities(points, min(perplexity, (count - 1) / 3))
    compute_repulsion = (
        compute_exact_repulsion if count <= _MAX_EXACT_POINTS else compute_grid_repulsion
    )
    positions = initial_positions - initial_positions.mean(axis=0)
    positions = positions / positions.std()
    velocity, gains = np.zeros_like(positions), np.ones_like(positions)
    schedule = [phase[1:] for phase in (_EARLY_PHASE, _MAIN_PHASE) for _ in range(phase[0])]
    for exaggeration, momentum in iterate_with_progress(schedule, "t-SNE", len(schedule)):
        attraction = _compute_attraction(positions, neighbors, probabilities)
        gradient = exaggeration * attraction - compute_repulsion(positions)
        gains = np.where(gradient * velocity < 0, gains + 0.2, 0.8 * gains).clip(0.01)
        # The step count / exaggeration is the largest that keeps the attraction stable.
        velocity = momentum * velocity - (gains * gradient * count / exaggeration / 2).clip(-5, 5)
        positions = positions + velocity
    return positions - positions.mean(axis=0)
