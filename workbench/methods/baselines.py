"""Eigenfaces and Fisherfaces, for comparison."""

from typing import Any, Self

import numpy as np

from workbench.methods.base import SubspaceMethod
from workbench.methods.linear_algebra import compute_principal_axes, normalize_signs
from workbench.utils.arrays import Array, compute_class_means, normalize_rows
from workbench.utils.errors import WorkbenchError


class Eigenfaces(SubspaceMethod):
    """Principal components and the nearest neighbor.

    Parameters
    ----------
    n_components : int or None, default=None
        The number of principal components; None keeps up to 80.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The basis images.
    classes_, prototypes_, notes_
        As for `KDCV`.
    """

    def __init__(self, n_components: int | None = None) -> None:
        self.n_components = n_components

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the basis and store the features of the training samples.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)

        Returns
        -------
        self

        Raises
        ------
        ValueError
            For invalid data or parameters.
        """
        X, labels = self._validate_training_data(X, y)
        centered = X - self.mean_
        self.components_ = self._compute_basis(centered, labels)
        self._set_references(centered @ self.components_.T, labels)
        return self

    def _compute_axes(self, centered: Array, default_count: int, max_count: int) -> Array:
        count = min(int(self.n_components or default_count), max_count)
        axes = compute_principal_axes(centered, count)
        return axes[: self._cap_parameter("n_components", len(axes))]

    def _compute_basis(self, centered: Array, labels: Array) -> Array:
        return self._compute_axes(centered, 80, len(centered))


class Fisherfaces(Eigenfaces):
    """Principal components, then between-class over within-class scatter.

    Parameters
    ----------
    n_components : int or None, default=None
        The number of principal components. None takes a third of the rank of the within-class
        scatter, but at least `n_classes - 1`: at the full rank that scatter is nearly singular.

    Attributes
    ----------
    components_, classes_, prototypes_, notes_
        As for `Eigenfaces`.
    """

    _requires_two_classes = True

    def _compute_basis(self, centered: Array, labels: Array) -> Array:
        class_count = len(self.classes_)
        within_rank = len(centered) - class_count
        if within_rank == 0:
            raise WorkbenchError(
                "Fisherfaces needs two images of at least one person; add images, turn on "
                "mirror, or use KDCV."
            )
        axes = self._compute_axes(centered, max(within_rank // 3, class_count - 1), within_rank)
        reduced = centered @ axes.T
        scales = np.linalg.norm(reduced, axis=0)
        # Once the total scatter is the identity, the eigenvectors of the between-class scatter
        # solve Fisher's problem, even where the within-class scatter is singular.
        between = (
            compute_class_means(reduced / scales, labels) * np.sqrt(np.bincount(labels))[:, None]
        )
        directions = np.linalg.svd(between, full_matrices=False).Vh[: class_count - 1]
        return normalize_rows(normalize_signs(directions.T).T / scales) @ axes
