"""The scikit-learn interface that every method shares."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.exceptions import NotFittedError
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from workbench.methods.matching import Matcher, Rule
from workbench.methods.parameters import PARAMETERS
from workbench.utils.arrays import Array, compute_class_means
from workbench.utils.errors import WorkbenchError


class BaseClassifier(ClassifierMixin, BaseEstimator):
    """A classifier with one sample per row.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    notes_ : list of str
        Sentences on anything that was capped or regularized, or did not converge.
    """

    _requires_two_classes: ClassVar[bool] = True
    _input_dtypes: ClassVar[list[type]] = [np.float64]
    _is_fitted = False
    classes_: Array
    notes_: list[str]

    def score_classes(self, X: Any) -> Array:
        """Like `decision_function`, but with one column per class even for two classes."""
        return self._score_classes(self._validate_probes(X))

    def decision_function(self, X: Any) -> Array:
        """Score samples against each class; higher is closer.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples,)
            With two classes, the score of `classes_[1]` minus that of `classes_[0]`.
        """
        scores = self.score_classes(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> Array:
        """Return the class with the highest score.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        indices = self.score_classes(X).argmax(axis=1)
        return self.classes_[indices]

    def __sklearn_is_fitted__(self) -> bool:
        return self._is_fitted

    def _score_classes(self, X: Array) -> Array:
        raise NotImplementedError

    def _validate_probes(self, X: Any) -> Array:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"Call fit before using this {type(self).__name__}.")
        return validate_data(self, X, reset=False, dtype=self._input_dtypes)

    def _validate_parameters(self, exempt: str = "") -> None:
        for name in (PARAMETERS.keys() & vars(self).keys()) - {exempt}:
            PARAMETERS[name].validate_value(getattr(self, name))

    def _validate_training_data(self, X: Any, y: Any) -> tuple[Array, Array]:
        """Return `X` as an array, which may be the caller's, and `y` as class indices."""
        self._is_fitted = False  # A failed refit must not leave a mixed state in use.
        X, y = validate_data(self, X, y, dtype=self._input_dtypes)
        return X, self._encode_labels(y)

    def _encode_labels(self, y: Array) -> Array:
        if y.dtype.kind not in "iuU":
            check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if self._requires_two_classes and len(self.classes_) < 2:
            raise WorkbenchError(
                f"{type(self).__name__} distinguishes people, and there is only one class "
                "(person); add a second person."
            )
        self.notes_ = []
        return labels


class BaseMethod(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseClassifier):
    """A classifier that is also a transformer.

    Attributes
    ----------
    prototypes_ : ndarray of shape (n_classes, n_components)
        The position of each class in the feature space.
    """

    def transform(self, X: Any) -> Array:
        """Project samples into the feature space.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            With `kernel="precomputed"`, the kernel values against the training samples.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The features, the most useful first.
        """
        return self._project(self._validate_probes(X))

    @property
    def _n_features_out(self) -> int:
        return self.prototypes_.shape[1]

    def _project(self, X: Array) -> Array:
        raise NotImplementedError

    def _cap_parameter(self, name: str, maximum: int) -> int:
        """Return the count parameter `name`, limited to `maximum`; None means `maximum`."""
        requested = getattr(self, name)
        if requested is not None and requested > maximum:
            self.notes_.append(f"{name} was capped at {maximum}, the most that the data supports.")
        return min(int(requested or maximum), maximum)


class SubspaceMethod(BaseMethod):
    """A linear projection followed by the nearest neighbor.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The basis vectors.
    mean_ : ndarray of shape (n_features,)
        The origin of the features.
    """

    _requires_two_classes = False
    components_: Array
    mean_: Array

    def _validate_training_data(self, X: Any, y: Any) -> tuple[Array, Array]:
        self._validate_parameters()
        X, labels = super()._validate_training_data(X, y)
        if len(X) < 2:
            raise WorkbenchError("There is only 1 sample (image); add another.")
        if not np.ptp(X, axis=0).any():
            raise WorkbenchError(
                "All the images are identical, so nothing distinguishes the people; add different "
                "images."
            )
        self.mean_ = X.mean(axis=0)
        return X, labels

    def fit(self, X: Any, y: Any) -> Self:
        raise NotImplementedError

    def _set_references(self, features: Array, labels: Array, rule: Rule = "distance") -> None:
        self.prototypes_ = compute_class_means(features, labels)
        self.matcher_ = Matcher.from_samples(rule, features, labels)
        self._is_fitted = True

    def _score_classes(self, X: Array) -> Array:
        return self.matcher_.score_features(self._project(X))

    def _project(self, X: Array) -> Array:
        return (X - self.mean_) @ self.components_.T
