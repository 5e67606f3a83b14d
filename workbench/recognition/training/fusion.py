"""The weights with which Gabor features and an embedding are concatenated."""

import numpy as np

from workbench.recognition.training.feature_matrix import FeatureMatrix
from workbench.utils.arrays import Array

# Gabor features help once a method has seen how each person's images vary, so their share of the
# squared distance between people grows with the number of images per person.
GABOR_SHARE_PER_IMAGE = 0.05
MAX_GABOR_SHARE = 0.3


def compute_gabor_share(labels: Array, groups: Array) -> float:
    """Return the share for these rows. Copies and the frames of a burst count as one image."""
    _, first_rows = np.unique(labels * (groups.max() + 1) + groups, return_index=True)
    image_counts = np.bincount(labels[first_rows])
    # The harmonic mean follows the people with the fewest images.
    typical_count = 1 / np.mean(1 / image_counts[image_counts > 0])
    return min(GABOR_SHARE_PER_IMAGE * float(typical_count), MAX_GABOR_SHARE)


def apply_fusion_weights(inputs: FeatureMatrix, labels: Array, groups: Array) -> FeatureMatrix:
    """Weight Gabor features and an embedding. A single part is returned unchanged.

    Each part is divided by its median distance between people, so no constant depends on the
    network.
    """
    if len(inputs.parts) == 1:
        return inputs
    gabor_share, weights = compute_gabor_share(labels, groups), []
    for index, share in enumerate((gabor_share, 1 - gabor_share)):
        part = inputs.select_part(index)
        scale = part.compute_median_distance("inner", labels)
        weights.append((share / (scale or 1.0)) ** 0.5)
    return inputs.with_weights(tuple(weights))
