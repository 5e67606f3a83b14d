"""Discriminative common vectors, linear and kernel (He, Zhao and Zou, 2006)."""

from workbench.methods.common_vectors import compute_common_vectors
from workbench.methods.discriminants import Discriminants
from workbench.methods.kernel_method import KernelMethod
from workbench.methods.matching import Rule
from workbench.utils.arrays import Array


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

    def _create_discriminants(self, labels: Array, count: int) -> Discriminants:
        rule: Rule = "score" if self.decision == "score" else "distance"
        return Discriminants(self.dual_coef_, self.intercept_, labels, rule, count)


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
