"""Kernel PCA followed by Fisher's criterion (Yang, Jin and Yang, 2004)."""

from workbench.methods.discriminants import Discriminants
from workbench.methods.kernel_method import KernelMethod
from workbench.utils.arrays import Array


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

    def _create_discriminants(self, labels: Array, count: int) -> Discriminants:
        return Discriminants(
            self.dual_coef_, self.intercept_, labels, "distance", count, self.ridge_
        )
