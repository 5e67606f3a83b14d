"""Independent basis images by FastICA and by kernel ICA (Yin, Gong, Li, Liang and Zhang, 2005)."""

import copy
import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from workbench.methods.base import SubspaceMethod
from workbench.methods.kernels import Kernel
from workbench.methods.kgv import KernelGeneralizedVariance
from workbench.methods.linear_algebra import compute_principal_axes
from workbench.methods.matching import Rule
from workbench.methods.rotations import (
    FASTICA_TOLERANCE,
    Status,
    StepCallback,
    minimize_contrast,
    run_fastica,
)
from workbench.utils import progress
from workbench.utils.arrays import Array, compute_class_means
from workbench.utils.parallel import limit_blas_threads

DEFAULT_COMPONENT_COUNT = 40
_KICA_TOLERANCE = 3.5e-3
_FASTICA_ITERATIONS = 200
# Pearson correlation discards two degrees of freedom, which a few training images cannot spare.
_MIN_CORRELATION_SAMPLES = 8

_ADVICE = {
    Status.ITERATION_LIMIT: "raise max_iter or tol, or lower n_components",
    Status.LINE_SEARCH_FAILED: "the line search found no descent, so raise tol or kappa, or "
    "change the kernel",
}


def compute_fisher_ratios(features: Array, labels: Array) -> Array:
    """Return each feature's between-class over within-class variance."""
    means = compute_class_means(features, labels)[labels]
    within = (features - means).var(axis=0)
    return means.var(axis=0) / (within + 1e-9 * features.var(axis=0).mean() + 1e-300)


class ICA(SubspaceMethod):
    """Independent basis images, matched by Pearson correlation.

    The model is X = AS, with images as rows and pixels as observations. Equation 6 of Yin et al.
    (2005) projects raw images; here the mean of the class means is subtracted first, and
    fewer than 8 training samples are matched by Euclidean distance.

    Parameters
    ----------
    n_components : int or None, default=None
        The number of dimensions to whiten to; None means 40, or the rank of the data if lower.
    n_selected : int or None, default=None
        Keep only this many components: those that best separate the classes.
    max_iter : int, default=400
        The maximum number of iterations.
    tol : float or None, default=None
        Stop when no row of the rotation changes by this much; None means 1e-4.
    random_state : int, RandomState or None, default=0
        Seeds the initial rotation.

    Attributes
    ----------
    components_ : ndarray of shape (n_selected, n_features)
        The orthonormal basis images S, those that best separate the classes first.
    principal_axes_ : ndarray of shape (n_components, n_features)
        The orthonormal basis before the rotation.
    curve_ : list of float
        The change of the rotation at each iteration.
    n_iter_ : int
        The number of iterations.
    converged_ : bool
        Whether `tol` was reached.
    classes_, prototypes_, notes_
        As for `KDCV`.
    """

    curve_label: ClassVar[str] = "Change of rotation"
    curve_: list[float]
    n_iter_: int

    def __init__(
        self,
        n_components: int | None = None,
        *,
        n_selected: int | None = None,
        max_iter: int = 400,
        tol: float | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.n_selected = n_selected
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    # The iteration magnifies rounding, which varies with the number of threads; one seed must
    # give one result in the window and in a parallel experiment.
    @limit_blas_threads()
    def fit(
        self, X: Any, y: Any, on_iteration: Callable[[Callable[[], Self]], None] | None = None
    ) -> Self:
        """Fit the basis images and store the features of the training samples.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        on_iteration : callable, optional
            Called after each iteration with a function that returns a fitted copy.

        Returns
        -------
        self

        Raises
        ------
        ValueError
            For invalid data or parameters.

        Warns
        -----
        ConvergenceWarning
            If the iteration stops before it reaches `tol`, and no `on_iteration` observes it.
        """
        X, labels = self._validate_training_data(X, y)
        self.principal_axes_ = axes = compute_principal_axes(
            X - X.mean(axis=1, keepdims=True), int(self.n_components or DEFAULT_COMPONENT_COUNT)
        )
        component_count = self._cap_parameter("n_components", len(axes))
        selected_count = self._cap_parameter("n_selected", component_count)
        # Correlation depends on the origin, which must not lie within the largest class.
        self.mean_ = compute_class_means(X, labels).mean(axis=0)
        rule: Rule = "correlation" if len(X) >= _MIN_CORRELATION_SAMPLES else "distance"
        reduced = X @ axes.T - self.mean_ @ axes.T
        curve: list[float] = []
        self.converged_ = False

        def apply_rotation(estimator: Self, rotation: Array) -> Self:
            components = rotation @ axes
            signs = np.where((components**2 * components).sum(axis=1) < 0, -1, 1)
            features = reduced @ rotation.T * signs
            ratios = compute_fisher_ratios(features, labels)
            selected = np.argsort(-ratios, kind="stable")[:selected_count]
            estimator.components_ = (components * signs[:, None])[selected]
            estimator.curve_, estimator.n_iter_ = list(curve), len(curve)
            estimator._set_references(features[:, selected], labels, rule)
            return estimator

        def on_step(rotation: Array, value: float) -> None:
            curve.append(value)
            progress.report_progress(f"{type(self).__name__}: iteration {len(curve)}")
            if on_iteration:
                on_iteration(lambda: apply_rotation(copy.copy(self), rotation))

        initial = check_random_state(self.random_state).normal(size=(len(axes), len(axes)))
        whitened = (axes * np.sqrt(axes.shape[1])).astype(np.float32)
        rotation, status = self._find_rotation(whitened, initial, on_step)
        self.converged_ = status is Status.CONVERGED
        if not self.converged_:
            self.notes_.append(
                f"{type(self).__name__} did not converge in {len(curve)} iterations; "
                f"{_ADVICE[status]}."
            )
            if on_iteration is None:
                warnings.warn(self.notes_[-1], ConvergenceWarning, stacklevel=3)
        return apply_rotation(self, rotation)

    def _find_rotation(
        self, whitened: Array, initial: Array, on_step: StepCallback
    ) -> tuple[Array, Status]:
        tol = FASTICA_TOLERANCE if self.tol is None else self.tol
        return run_fastica(whitened, initial, int(self.max_iter), tol, on_step)


class KICA(ICA):
    """ICA whose rotation minimizes the kernel generalized variance, starting from FastICA's.

    Yin et al. (2005) use steepest descent on Bach and Jordan's contrast; L-BFGS needs fewer steps.

    Parameters
    ----------
    n_components, n_selected, max_iter, random_state
        As for `ICA`.
    kernel : {"linear", "poly", "rbf", "laplacian"}, default="rbf"
        The kernel between two values of one whitened source. It does not compare samples, so it
        cannot be precomputed.
    degree, gamma_scale, coef0
        As for `KDCV`.
    gamma : float or None, default=None
        None means ½, the paper's σ = 1, as the sources have unit variance.
    kappa : float, default=0.02
        The regularizer, which the paper omits.
    tol : float or None, default=None
        Stop when the relative decrease of the contrast per iteration is lower; None means 3.5e-3.

    Attributes
    ----------
    curve_ : list of float
        The contrast at each iteration, beginning with that of the initial rotation.
    components_, principal_axes_, n_iter_, converged_, classes_, prototypes_, notes_
        As for `ICA`.
    """

    curve_label = "Contrast"

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: str = "rbf",
        degree: int = 2,
        gamma: float | None = None,
        gamma_scale: float = 1.0,
        coef0: float = 1.0,
        kappa: float = 0.02,
        n_selected: int | None = None,
        max_iter: int = 400,
        tol: float | None = None,
        random_state: Any = 0,
    ) -> None:
        super().__init__(
            n_components,
            n_selected=n_selected,
            max_iter=max_iter,
            tol=tol,
            random_state=random_state,
        )
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.gamma_scale = gamma_scale
        self.coef0 = coef0
        self.kappa = kappa

    def _find_rotation(
        self, whitened: Array, initial: Array, on_step: StepCallback
    ) -> tuple[Array, Status]:
        gamma = (self.gamma or 0.5) * self.gamma_scale
        kernel = Kernel(self.kernel, gamma, int(self.degree), self.coef0)
        contrast = KernelGeneralizedVariance(kernel, self.kappa).compute_contrast
        if self.kernel == "linear":
            self.notes_.append(
                "A linear kernel measures only correlation, which whitening has removed, so KICA "
                "keeps the FastICA rotation; choose another kernel."
            )
        initial, _ = run_fastica(
            whitened,
            initial,
            _FASTICA_ITERATIONS,
            FASTICA_TOLERANCE,
            lambda *_: progress.check_cancelled(),
        )
        tol = _KICA_TOLERANCE if self.tol is None else self.tol
        return minimize_contrast(contrast, whitened, initial, int(self.max_iter), tol, on_step)
