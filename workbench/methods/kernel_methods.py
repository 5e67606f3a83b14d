"""DCV, KDCV (He, Zhao and Zou, 2006) and KPCA+LDA (Yang, Jin and Yang, 2004), on one solver."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags

from workbench.methods.base import BaseMethod
from workbench.methods.discriminants import Discriminants, compute_common_vectors
from workbench.methods.interpolation import Interpolation, solve_interpolation
from workbench.methods.kernels import Kernel, check_kernel_matrix, estimate_gamma
from workbench.methods.linear_algebra import CholeskyFactor
from workbench.methods.pairwise import compute_measure_matrix
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError

_OFFSET_ROW_COUNT = 32


class KernelMethod(BaseMethod):
    """A classifier whose features are linear in the label scores of a kernel interpolation.

    Attributes
    ----------
    discriminants_ : Discriminants
    solution_ : Interpolation
        With a precomputed kernel only. It gives held-out scores without refitting.
    """

    _input_dtypes: ClassVar[list[type]] = [np.float64, np.float32]
    _uses_fisher_criterion: ClassVar[bool] = False
    decision = "distance"

    def __init__(
        self,
        kernel: str = "rbf",
        *,
        degree: int = 2,
        gamma: float | None = None,
        gamma_scale: float = 1.0,
        coef0: float = 1.0,
        ridge: float | None = 0.0,
        n_components: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.gamma_scale = gamma_scale
        self.coef0 = coef0
        self.ridge = ridge
        self.n_components = n_components

    def fit(self, X: Any, y: Any, factor: CholeskyFactor | None = None) -> Self:
        """Fit the discriminants.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples, which are copied; with `kernel="precomputed"`, their kernel matrix.
            The kernel of float32 samples is computed in float32.
        y : array-like of shape (n_samples,)
        factor : CholeskyFactor, optional
            `solution_.factor` of a fit to the leading samples, with a precomputed kernel and this
            `ridge`. It is extended, and `X` holds only the remaining rows of the kernel matrix.

        Returns
        -------
        self

        Raises
        ------
        ValueError
            For invalid data or parameters.
        """
        self._validate_parameters(exempt="kernel" if self._is_precomputed else "")
        if factor is None:
            solution = self._solve(*self._validate_training_data(X, y))
        else:
            labels, ridge = self._encode_labels(np.asarray(y)), self.ridge or 0.0
            self.n_features_in_ = len(labels)
            solution = Interpolation.from_factor(factor.extend(X, ridge), labels, ridge)
        self.ridge_ = solution.ridge
        self.dual_coef_, self.intercept_ = solution.coefficients, solution.intercept
        count = self._cap_parameter("n_components", len(self.classes_) - 1)
        self.discriminants_ = Discriminants(
            self.dual_coef_,
            self.intercept_,
            solution.labels,
            "score" if self.decision == "score" else "distance",
            count,
            self.ridge_ if self._uses_fisher_criterion else None,
        )
        if self._is_precomputed:
            self.solution_ = solution
        else:
            self.discriminants_ = self.discriminants_.with_required_basis()
        self._is_fitted = True
        return self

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

    @property
    def axes_(self) -> Array:
        """The map (n_classes, n_components) from label scores to features."""
        return self.discriminants_.basis[0]

    @property
    def prototypes_(self) -> Array:
        """The position (n_classes, n_components) of each class in the feature space."""
        return self.discriminants_.basis[1]

    def _solve(self, X: Array, labels: Array) -> Interpolation:
        matrix = X if self._is_precomputed else self._fit_kernel(X, labels)
        if matrix.shape[0] != matrix.shape[1]:
            raise WorkbenchError(
                f'With kernel="precomputed", X must be a square matrix; got shape {X.shape}.'
            )
        self.notes_ += check_kernel_matrix(matrix)
        solution = solve_interpolation(matrix, labels, self.ridge)
        if self.ridge is not None and solution.ridge > self.ridge:
            self.notes_.append(
                "The kernel matrix was not positive definite (repeated images, or more images "
                f"than dimensions), so ridge was raised by {solution.ridge - self.ridge:.1g}."
            )
        return solution

    def _fit_kernel(self, X: Array, labels: Array) -> Array:
        """Store a copy of `X`, set `kernel_` and return the kernel matrix."""
        # The Gaussian kernel is translation invariant, and samples near the origin round less.
        offset_rows = X[:: -(-len(X) // _OFFSET_ROW_COUNT)]
        self._offset = offset_rows.mean(axis=0) if self.kernel == "rbf" else np.zeros_like(X[0])
        self._samples = samples = X - self._offset
        metric = Kernel(self.kernel).metric
        with np.errstate(over="ignore", invalid="ignore"):  # `convert_measures` reports these.
            measures = compute_measure_matrix(metric, samples, samples)
            norms = measures.diagonal().copy()  # Only the inner product kernels use them.
            gamma = self.gamma or estimate_gamma(self.kernel, measures, norms, labels)
        self.kernel_ = Kernel(self.kernel, gamma * self.gamma_scale, self.degree, self.coef0)
        return self.kernel_.convert_measures(measures, norms, norms)

    def _get_linear_samples(self) -> Array:
        if self.kernel != "linear":
            raise AttributeError("Only the linear kernel has basis images.")
        return self._samples

    def _compute_label_scores(self, X: Array) -> Array:
        if not self._is_precomputed:
            X = self.kernel_.compute_matrix(X - self._offset, self._samples)
        return self.discriminants_.compute_label_scores(X)

    def _project(self, X: Array) -> Array:
        return self._compute_label_scores(X) @ self.axes_

    def _score_classes(self, X: Array) -> Array:
        return self.discriminants_.score_classes(self._compute_label_scores(X))


class KDCV(KernelMethod):
    """Kernel discriminative common vectors.

    Equations 18 to 30 of He, Zhao and Zou (2006) give the squared distance
    (f − e_c)ᵀ S⁺ (f − e_c) in terms of the label scores f, so one Cholesky factor trains it. The
    features are the paper's, rotated so that the first ones spread the common vectors most, as in
    its DCV algorithm 1.

    Parameters
    ----------
    kernel : {"linear", "poly", "rbf", "laplacian", "precomputed"}, default="rbf"
        As in scikit-learn.
    degree : int, default=2
        The degree of the polynomial kernel.
    gamma : float or None, default=None
        The kernel coefficient; None estimates it from the data.
    gamma_scale : float, default=1.0
        Multiplies `gamma`.
    coef0 : float, default=1.0
        The constant term of the polynomial kernel.
    ridge : float or None, default=0.0
        Added to the diagonal of the kernel matrix. It is raised, with a note, if that is singular.
        None takes 5% of the variance of the samples in the feature space.
    decision : {"distance", "score"}, default="distance"
        The nearest common vector (equation 30), or the largest label score.
    n_components : int or None, default=None
        The number of features; None keeps all `n_classes - 1`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    prototypes_ : ndarray of shape (n_classes, n_components)
        The position of each class in the feature space.
    dual_coef_ : ndarray of shape (n_samples, n_classes)
        The coefficients of the label scores.
    intercept_ : ndarray of shape (n_classes,)
        The constant term of the label scores.
    ridge_ : float
        The ridge that was used.
    axes_ : ndarray of shape (n_classes, n_components)
        The map from label scores to features.
    components_ : ndarray of shape (n_components, n_features)
        The basis images; for the linear kernel only.
    notes_ : list of str
        Sentences on anything that was capped or regularized.
    """

    def __init__(
        self,
        kernel: str = "rbf",
        *,
        degree: int = 2,
        gamma: float | None = None,
        gamma_scale: float = 1.0,
        coef0: float = 1.0,
        ridge: float | None = 0.0,
        decision: str = "distance",
        n_components: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.gamma_scale = gamma_scale
        self.coef0 = coef0
        self.ridge = ridge
        self.decision = decision
        self.n_components = n_components

    @property
    def common_vectors_(self) -> Array:
        """The common vectors (n_classes, n_features); for the linear kernel only."""
        return compute_common_vectors(self._get_linear_samples(), self.discriminants_.labels)


class DCV(KDCV):
    """Discriminative common vectors (He, Zhao and Zou, 2006, section 2): linear KDCV.

    Parameters
    ----------
    ridge : float or None, default=0.0
        Added to the diagonal of the Gram matrix. It is raised, with a note, if that is singular.
        None takes 5% of the variance of the samples in the feature space.
    decision : {"distance", "score"}, default="distance"
        The nearest common vector, or the largest label score.
    n_components : int or None, default=None
        The number of features; None keeps all `n_classes - 1`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The orthonormal basis W.
    common_vectors_ : ndarray of shape (n_classes, n_features)
        The vectors of equation 5.
    classes_, prototypes_, notes_
        As for `KDCV`.
    """

    kernel, gamma, gamma_scale, degree, coef0 = "linear", 1.0, 1.0, 1, 0.0

    def __init__(
        self,
        *,
        ridge: float | None = 0.0,
        decision: str = "distance",
        n_components: int | None = None,
    ) -> None:
        self.ridge = ridge
        self.decision = decision
        self.n_components = n_components


class KPCALDA(KernelMethod):
    """Kernel PCA with every positive component, then between-class over total scatter.

    Those discriminants are the least-squares fit of the class indicators, so no eigenproblem of
    the kernel matrix is needed. The training samples of a class project to one point, and the
    nearest neighbor is the nearest class mean. Without a ridge all Fisher ratios equal one; the
    features are ordered as any small ridge would order them.

    Parameters
    ----------
    kernel, degree, gamma, gamma_scale, coef0, ridge, n_components
        As for `KDCV`, with the same defaults.

    Attributes
    ----------
    classes_, prototypes_, dual_coef_, intercept_, axes_, components_, notes_
        As for `KDCV`.
    """

    _uses_fisher_criterion = True
