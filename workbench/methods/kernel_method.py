"""The base of DCV, KDCV and KPCA+LDA, whose features are linear in the label scores."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags

from workbench.methods.base import BaseMethod
from workbench.methods.interpolation import Interpolation, solve_interpolation
from workbench.methods.kernels import Kernel, check_kernel_matrix, estimate_gamma
from workbench.methods.linear_algebra import normalize_signs
from workbench.methods.matching import Matcher, Rule
from workbench.methods.pairwise import compute_measure_matrix
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError

_OFFSET_ROW_COUNT = 32


class KernelMethod(BaseMethod):
    """Subclasses implement `_compute_axes`, which maps label scores to their features."""

    _input_dtypes: ClassVar[list[type]] = [np.float64, np.float32]
    kernel: str
    gamma: float | None
    gamma_scale: float
    degree: int
    coef0: float
    ridge: float | None

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the discriminants.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples, which are copied; with `kernel="precomputed"`, their kernel matrix.
            The kernel of float32 samples is computed in float32.
        y : array-like of shape (n_samples,)

        Returns
        -------
        self

        Raises
        ------
        ValueError
            For invalid data or parameters.
        """
        self._validate_parameters(exempt="kernel" if self._is_precomputed else "")
        X, labels = self._validate_training_data(X, y)
        if self._is_precomputed:
            if X.shape[0] != X.shape[1]:
                raise WorkbenchError(
                    f'With kernel="precomputed", X must be a square matrix; got shape {X.shape}.'
                )
            matrix = X
        else:
            matrix = self._fit_kernel(X)
        self.notes_ += check_kernel_matrix(matrix, self.kernel, lambda: X)
        return self._set_solution(solve_interpolation(matrix, labels, self.ridge))

    def fit_solution(self, solution: Interpolation) -> Self:
        """Fit from a solved interpolation, so that its caller can keep or extend the factor.

        Parameters
        ----------
        solution : Interpolation
            Of a precomputed kernel matrix. Its class indices become `classes_`.

        Returns
        -------
        self
        """
        self.n_features_in_ = len(self._encode_labels(solution.labels))
        return self._set_solution(solution)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._is_precomputed
        return tags

    @property
    def _is_precomputed(self) -> bool:
        return isinstance(self.kernel, str) and self.kernel == "precomputed"

    @property
    def components_(self) -> Array:
        """The basis images (n_components, n_features); for the linear kernel only."""
        return (self.dual_coef_ @ self.axes_).T @ self._get_linear_samples()

    def _fit_kernel(self, X: Array) -> Array:
        """Store a copy of `X`, set `kernel_` and return the kernel matrix."""
        # The Gaussian kernel is translation invariant, and samples near the origin round less.
        offset_rows = X[:: -(-len(X) // _OFFSET_ROW_COUNT)]
        self._offset = offset_rows.mean(axis=0) if self.kernel == "rbf" else np.zeros_like(X[0])
        self._samples = samples = X - self._offset
        metric = Kernel(self.kernel).metric
        with np.errstate(over="ignore", invalid="ignore"):  # `convert_measures` reports these.
            measures = compute_measure_matrix(metric, samples, samples)
            norms = measures.diagonal().copy()  # Only the inner product kernels use them.
            gamma = self.gamma or estimate_gamma(self.kernel, measures, norms)
        self.kernel_ = Kernel(self.kernel, gamma * self.gamma_scale, self.degree, self.coef0)
        return self.kernel_.convert_measures(measures, norms, norms)

    def _get_linear_samples(self) -> Array:
        if self.kernel != "linear":
            raise AttributeError("Only the linear kernel has basis images.")
        return self._samples

    def _set_solution(self, solution: Interpolation) -> Self:
        if self.ridge is not None and solution.ridge > self.ridge:
            self.notes_.append(
                "The kernel matrix was not positive definite (repeated images, or more images "
                f"than dimensions), so ridge was raised by {solution.ridge - self.ridge:.1g}."
            )
        self._labels, self.ridge_ = solution.labels, solution.ridge
        self.dual_coef_, self.intercept_ = solution.coefficients, solution.intercept
        axes, prototypes = self._compute_axes(solution)
        count = self._cap_parameter("n_components", axes.shape[1])
        self.axes_, self.prototypes_ = axes[:, :count], prototypes[:, :count]
        self.matcher_ = Matcher.from_prototypes(self._get_rule(), self.prototypes_)
        return self

    def _get_rule(self) -> Rule:
        return "distance"

    def _compute_axes(self, solution: Interpolation) -> tuple[Array, Array]:
        """Return the map (n_classes, n_components) from label scores to features; prototypes."""
        raise NotImplementedError

    def _project(self, X: Array) -> Array:
        if not self._is_precomputed:
            X = self.kernel_.compute_matrix(X - self._offset, self._samples)
        return (X @ self.dual_coef_ + self.intercept_) @ self.axes_


def decompose_penalty(penalty: Array) -> tuple[Array, Array]:
    """Return the eigenvalues in ascending order and the eigenvectors, without the null vector."""
    values, vectors = np.linalg.eigh(penalty)
    return np.maximum(values[1:], 1e-16 * values[-1]), normalize_signs(vectors[:, 1:])
