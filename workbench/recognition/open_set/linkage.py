"""Average-linkage clustering of vectors, with memory linear in their number."""

from typing import Any

import numpy as np
lazy from scipy import sparse

from workbench.utils import progress
from workbench.utils.arrays import Array

_BLOCK_ROWS = 512


def _find_nearest_rows(means: Array, offsets: Array, members: Any) -> tuple[Array, Array]:
    """Return each row's best other row that shares no column of `members`, and that score."""
    indices, best_scores = np.empty(len(means), int), np.empty(len(means))
    for start in range(0, len(means), _BLOCK_ROWS):
        progress.check_cancelled()
        block = slice(start, start + _BLOCK_ROWS)
        scores = means[block] @ means.T - offsets[block, None] - offsets
        scores[(members[block] @ members.T).nonzero()] = -np.inf
        indices[block], best_scores[block] = scores.argmax(axis=1), scores.max(axis=1)
    return indices, best_scores


def cluster_by_average_linkage(
    vectors: Array, offsets: Array, photos: Array, threshold: float
) -> list[list[int]]:
    """Merge clusters while their mean pairwise score exceeds `threshold` and they share no photo.

    A pair's score is its dot product less both `offsets`, so the mean follows from the clusters'
    means. Average linkage is reducible, so all reciprocal nearest neighbors can merge in one round,
    and a cluster with no neighbor above `threshold` is final.

    Returns
    -------
    list of list of int
        The sorted row indices of each cluster, largest cluster first.
    """
    clusters = [[row] for row in range(len(vectors))]
    means = np.column_stack([vectors, offsets]).astype(np.float32)
    final_clusters = []
    while len(clusters) > 1:
        rows = np.arange(len(clusters))
        cells = rows.repeat(list(map(len, clusters))), photos[np.concatenate(clusters)]
        members = sparse.csr_array((np.ones(len(cells[0])), cells))
        nearest, similarities = _find_nearest_rows(means[:, :-1], means[:, -1], members)
        is_active = similarities > threshold
        final_clusters += [clusters[row] for row in rows[~is_active]]
        merged_rows = rows[is_active & is_active[nearest] & (nearest[nearest] == rows)]
        merged_rows = merged_rows[merged_rows < nearest[merged_rows]]
        if not len(merged_rows) and is_active.any():  # Rounding can break every tie one way.
            best_row = similarities.argmax()
            merged_rows = rows[[best_row]] if is_active[nearest[best_row]] else rows[:0]
        for row, other in zip(merged_rows, nearest[merged_rows], strict=True):
            weight = len(clusters[other]) / (len(clusters[row]) + len(clusters[other]))
            means[row] += weight * (means[other] - means[row])
            clusters[row] += clusters[other]
            is_active[other] = False
        clusters, means = [clusters[row] for row in rows[is_active]], means[is_active]
    return sorted(map(sorted, final_clusters + clusters), key=lambda rows: (-len(rows), rows[0]))
