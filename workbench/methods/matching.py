"""Class scores from features: the decision rules of the methods, as plain data."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from workbench.utils.arrays import Array, compute_distances, standardize_rows

type Rule = Literal["distance", "correlation", "score"]


@dataclass(frozen=True, eq=False)
class Matcher:
    """A decision rule with its reference points.

    Attributes
    ----------
    rule : {"distance", "correlation", "score"}
        The nearest reference by Euclidean distance or by Pearson correlation, or the largest
        label score of KDCV.
    references : ndarray of shape (n_references, n_components)
        Sorted by class.
    class_starts : ndarray of shape (n_classes,)
        The index of each class's first reference.
    """

    rule: Rule
    references: Array
    class_starts: Array

    @classmethod
    def from_samples(cls, rule: Rule, features: Array, labels: Array) -> Matcher:
        """Create a nearest-neighbor matcher from labeled features."""
        order = np.argsort(labels, kind="stable")
        return cls(rule, features[order], np.unique(labels[order], return_index=True)[1])

    def score_features(self, features: Array) -> Array:
        """Return scores (n_samples, n_classes), higher for closer, from leading features."""
        references = self.references[:, : features.shape[1]]
        if self.rule == "score":
            return _recover_label_scores(features, references)
        # The correlation of two numbers is always ±1.
        if self.rule == "correlation" and features.shape[1] > 2:
            scores = standardize_rows(features) @ standardize_rows(references).T
        else:
            scores = -compute_distances(features, references)
        if len(references) == len(self.class_starts):
            return scores
        return np.maximum.reduceat(scores, self.class_starts, axis=1)


def _recover_label_scores(features: Array, prototypes: Array) -> Array:
    """With every feature, the label scores; with fewer, the nearest prototype on unscaled axes."""
    weights = 1 / np.einsum("ij,ij->j", prototypes, prototypes)
    squared_norms = np.einsum("ij,ij,j->i", prototypes, prototypes, weights)
    return (features * weights) @ prototypes.T + (1 + 1 / len(prototypes) - squared_norms) / 2
