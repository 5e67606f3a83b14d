"""Average-linkage clustering of unit vectors, with memory linear in their number."""

import numpy as np

from workbench.utils import progress
from workbench.utils.arrays import Array

_BLOCK_ROWS = 512


def find_nearest_rows(vectors: Array, query_rows: Array) -> tuple[Array, Array]:
    """Return the other row with the largest dot product for each query, and that product."""
    indices, products = np.empty(len(query_rows), int), np.empty(len(query_rows))
    for start in range(0, len(query_rows), _BLOCK_ROWS):
        progress.check_cancelled()
        block = slice(start, start + _BLOCK_ROWS)
        similarities = vectors[query_rows[block]] @ vectors.T
        similarities[np.arange(len(similarities)), query_rows[block]] = -np.inf
        indices[block], products[block] = similarities.argmax(axis=1), similarities.max(axis=1)
    return indices, products


def cluster_by_average_linkage(vectors: Array, threshold: float) -> list[list[int]]:
    """Merge clusters while their mean pairwise dot product exceeds `threshold`.

    That mean is the dot product of the clusters' means. Average linkage is reducible, so all
    reciprocal nearest neighbors can merge in one round, and a cluster with no neighbor above
    `threshold` is final.

    Returns
    -------
    list of list of int
        The sorted row indices of each cluster, largest cluster first.
    """
    clusters = [[row] for row in range(len(vectors))]
    means = np.array(vectors, np.float32)
    final_clusters = []
    while len(clusters) > 1:
        rows = np.arange(len(clusters))
        nearest, similarities = find_nearest_rows(means, rows)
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
