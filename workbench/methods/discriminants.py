"""The fitted state of DCV, KDCV and KPCA+LDA, whose features are linear in the label scores."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from workbench.methods.interpolation import compute_penalty
from workbench.methods.linear_algebra import decompose_symmetric, normalize_signs
from workbench.methods.matching import Matcher, Rule
from workbench.utils.arrays import Array, compute_class_means


@dataclass(frozen=True, eq=False)
class Discriminants:
    """The label scores k(x)ᵀ A + b, and the feature axes, which are solved on first use.

    Attributes
    ----------
    coefficients, intercept, labels : ndarray
        A, b and the class index of each training sample.
    rule : {"distance", "score"}
    max_count : int
        The number of features to keep.
    fisher_ridge : float or None
        With the ridge of the fit, the axes are those of KPCA+LDA; with None, those of KDCV.
    stored_basis : tuple of ndarray or None
        `basis`, if it is known already.
    """

    coefficients: Array
    intercept: Array
    labels: Array
    rule: Rule
    max_count: int
    fisher_ridge: float | None = None
    stored_basis: tuple[Array, Array] | None = None

    @property
    def requires_basis(self) -> bool:
        """False if the label scores are the class scores, so that ranking needs no eigenproblem."""
        return self.rule != "score" or self.max_count < len(self.intercept) - 1

    def with_required_basis(self) -> Discriminants:
        """Solve the eigenproblem now if ranking needs it."""
        return replace(self, stored_basis=self.basis) if self.requires_basis else self

    @cached_property
    def basis(self) -> tuple[Array, Array]:
        """The map from label scores to features, and the prototypes; (n_classes, n_features)."""
        if self.stored_basis:
            return self.stored_basis
        penalty = compute_penalty(self.coefficients, self.labels)
        if self.fisher_ridge is None:
            values, vectors = _decompose_penalty(penalty)
            axes = vectors[:, : self.max_count] / np.sqrt(values[: self.max_count])
            return axes, axes
        root_sizes = np.sqrt(np.bincount(self.labels))
        values, vectors = _decompose_penalty(penalty / np.outer(root_sizes, root_sizes))
        ratios = np.maximum(1 - self.fisher_ridge * values[: self.max_count], 0)
        # With more classes than dimensions, the last directions separate nothing.
        count = max(1, int((ratios > 1e-6 * ratios[0]).sum()))
        roots = np.sqrt(np.maximum(ratios[:count], 1e-12))
        indicators = vectors[:, :count] / root_sizes[:, None]
        return indicators / roots, indicators * roots

    @property
    def matcher(self) -> Matcher:
        return Matcher(self.rule, self.basis[1], np.arange(len(self.intercept)))

    def compute_label_scores(self, kernel_values: Array) -> Array:
        return np.add(kernel_values @ self.coefficients, self.intercept, dtype=np.float64)

    def score_classes(self, label_scores: Array) -> Array:
        """Apply the decision rule; higher is closer."""
        if not self.requires_basis:
            return label_scores
        return self.matcher.score_features(label_scores @ self.basis[0])


def _decompose_penalty(penalty: Array) -> tuple[Array, Array]:
    """Return the eigenvalues in ascending order and the eigenvectors, without the null vector."""
    values, vectors = decompose_symmetric(penalty)
    return np.maximum(values[1:], 1e-16 * values[-1]), normalize_signs(vectors[:, 1:])


def compute_common_vectors(X: Array, labels: Array) -> Array:
    """Return each class mean without its part in the span of the within-class differences.

    This is equation 5 of He, Zhao and Zou (2006). `labels` are class indices from 0.
    """
    X = X.astype(np.float64, copy=False)
    means = compute_class_means(X, labels)
    within = X - means[labels]
    inverse_gram = np.linalg.pinv(within @ within.T, rcond=1e-10, hermitian=True)
    return means - means @ within.T @ inverse_gram @ within
