"""Baselines that score the classes directly, without a feature space."""

from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.svm import SVC
from sklearn.utils import Tags

from workbench.methods.base import BaseClassifier
from workbench.methods.interpolation import compute_automatic_ridge
from workbench.methods.linear_algebra import CholeskyFactor, compute_min_pivot
from workbench.methods.matching import Matcher
from workbench.methods.pairwise import compute_measure_matrix
from workbench.utils.arrays import Array, group_indices, normalize_rows
from workbench.utils.progress import check_cancelled


class SampleClassifier(BaseClassifier):
    """A classifier whose state is its training samples and one array, `coef_`."""

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to `X` of shape (n_samples, n_features), which is copied, and labels `y`."""
        self._validate_parameters()
        X, labels = self._validate_training_data(X, y)
        check_cancelled()
        return self.set_state(X, labels, self._solve(X, labels), self.classes_)

    def set_state(self, X: Array, labels: Array, coefficients: Array, classes: Array) -> Self:
        """Become fitted without solving. `labels` are indices into `classes`."""
        self.n_features_in_, self.classes_, self.coef_ = X.shape[1], classes, coefficients
        self._store_samples(X, labels)
        self._is_fitted = True
        return self

    def get_coef_shape(self, sample_count: int, size: int, class_count: int) -> tuple[int, int]:
        return 1, 1

    def _solve(self, X: Array, labels: Array) -> Array:
        return np.zeros((1, 1))

    def _store_samples(self, X: Array, labels: Array) -> None:
        pass


class NearestNeighbor(SampleClassifier):
    """A class scores the negated Euclidean distance to its nearest training sample."""

    def _store_samples(self, X: Array, labels: Array) -> None:
        self._matcher = Matcher.from_samples("distance", X, labels)

    def _score_classes(self, X: Array) -> Array:
        check_cancelled()
        return self._matcher.score_features(X)


class CRC(SampleClassifier):
    """Collaborative representation by regularized least squares (Zhang, Yang and Feng, 2011).

    A probe is coded over all the training samples, scaled to unit length. A class scores the norm
    of its part of the code, divided by the norm of the residual that this part leaves.

    Parameters
    ----------
    ridge : float or None, default=None
        The regularizer λ. None takes 5% of the variance of the scaled samples.
    """

    def __init__(self, ridge: float | None = None) -> None:
        self.ridge = ridge

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # In two dimensions, every class spans the plane.
        return tags

    def get_coef_shape(self, sample_count: int, size: int, class_count: int) -> tuple[int, int]:
        return sample_count, size

    def _solve(self, X: Array, labels: Array) -> Array:
        samples = normalize_rows(X)
        factor = CholeskyFactor.factorize(_compute_regularized_gram(samples, self.ridge), 0, 0)
        return factor.solve_transposed(factor.solve(samples))

    def _store_samples(self, X: Array, labels: Array) -> None:
        self._dictionaries = [(rows, normalize_rows(X[rows])) for rows in group_indices(labels)]

    def _score_classes(self, X: Array) -> Array:
        codes, columns = X @ self.coef_.T, []
        for rows, samples in self._dictionaries:
            check_cancelled()
            residuals = np.linalg.norm(X - codes[:, rows] @ samples, axis=1)
            columns.append(np.linalg.norm(codes[:, rows], axis=1) / np.maximum(residuals, 1e-150))
        return np.column_stack(columns)


class LinearSVM(SampleClassifier):
    """One linear support vector machine per class against the rest, with the squared hinge loss.

    Parameters
    ----------
    ridge : float or None, default=None
        1 / (2C). None takes 5% of the variance of the samples.
    """

    def __init__(self, ridge: float | None = None) -> None:
        self.ridge = ridge

    def get_coef_shape(self, sample_count: int, size: int, class_count: int) -> tuple[int, int]:
        return class_count, size + 1  # The last column is the intercept.

    def _solve(self, X: Array, labels: Array) -> Array:
        # The squared hinge loss is a hard margin with a ridge on the Gram matrix, which all classes
        # then share. It is centered and scaled, because LIBSVM caches it in single precision.
        mean = X.mean(axis=0)
        centered = X - mean
        gram = _compute_regularized_gram(centered, self.ridge)
        gram /= (scale := gram.diagonal().mean())
        coefficients = []
        for label in range(len(self.classes_)):
            check_cancelled()
            with config_context(assume_finite=True):
                svm = SVC(kernel="precomputed", C=1e9, max_iter=10**6).fit(gram, labels == label)
            weights = svm.dual_coef_[0] @ centered[svm.support_] / scale
            coefficients.append([*weights, svm.intercept_[0] - weights @ mean])
        return np.array(coefficients)

    def _score_classes(self, X: Array) -> Array:
        return X @ self.coef_[:, :-1].T + self.coef_[:, -1]


def _compute_regularized_gram(X: Array, ridge: float | None) -> Array:
    """Return X Xᵀ + `ridge` I, with at least the ridge that makes it positive definite."""
    gram = compute_measure_matrix("inner", X, X)
    ridge = compute_automatic_ridge(gram) if ridge is None else ridge
    gram[np.diag_indices_from(gram)] += max(ridge, 1e3 * compute_min_pivot(gram.diagonal()), 1e-30)
    return gram
