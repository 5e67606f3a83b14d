"""The fitted maps from input features to a method's features and class scores."""

from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np
lazy from sklearn.pipeline import Pipeline

from workbench.features.plugin import translate_plugin_errors
from workbench.methods.discriminants import Discriminants
from workbench.methods.kernels import Kernel
from workbench.methods.matching import Matcher
from workbench.methods.registry import Estimator
from workbench.recognition.training.feature_matrix import FeatureMatrix
from workbench.utils.arrays import Array, compute_distances

if TYPE_CHECKING:
    from workbench.methods.classifiers import SampleClassifier

_BATCH_SIZE = 256  # Bounds the memory of the distances, and the delay of cancelling.


@dataclass(frozen=True, eq=False)
class LinearMap:
    """(x − mean) componentsᵀ, matched to the nearest training sample."""

    mean: Array
    components: Array
    matcher: Matcher
    prototypes: Array

    def transform_inputs(self, inputs: FeatureMatrix) -> Array:
        return (inputs.to_array() - self.mean) @ self.components.T

    def score_inputs(self, inputs: FeatureMatrix) -> Array:
        return self.score_features(self.transform_inputs(inputs))

    def score_features(self, features: Array) -> Array:
        return self.matcher.score_features(features)


@dataclass(frozen=True, eq=False)
class KernelMap:
    """Discriminants of the kernel against `samples`; with `mirror`, averaged over mirror images."""

    kernel: Kernel
    mirror: bool
    samples: FeatureMatrix
    discriminants: Discriminants

    @property
    def prototypes(self) -> Array:
        return self.discriminants.basis[1]

    def transform_inputs(self, inputs: FeatureMatrix) -> Array:
        return self._compute_label_scores(inputs) @ self.discriminants.basis[0]

    def score_inputs(self, inputs: FeatureMatrix) -> Array:
        return self.discriminants.score_classes(self._compute_label_scores(inputs))

    def score_features(self, features: Array) -> Array:
        return self.discriminants.matcher.score_features(features)

    def _compute_label_scores(self, inputs: FeatureMatrix) -> Array:
        values = inputs.compute_kernel(self.kernel, self.samples, self.mirror)
        return self.discriminants.compute_label_scores(values)


@dataclass(frozen=True, eq=False)
class ClassifierMap:
    """A baseline without a feature space: its features are its class scores."""

    classifier: SampleClassifier
    prototypes: Array

    def transform_inputs(self, inputs: FeatureMatrix) -> Array:
        return self.score_inputs(inputs)

    def score_inputs(self, inputs: FeatureMatrix) -> Array:
        batches = np.array_split(inputs.to_array(), 1 + len(inputs) // _BATCH_SIZE)
        return np.vstack(list(map(self.classifier.score_classes, batches)))

    def score_features(self, features: Array) -> Array:
        return features


def find_transformer(classifier: Estimator, X: Array) -> Any:
    """Return `classifier` if it transforms `X`, else its pipeline's earlier steps, else None."""
    candidates: list[Any] = [classifier]
    if isinstance(classifier, Pipeline) and len(classifier) > 1:
        candidates.append(classifier[:-1])
    for candidate in candidates:
        # Having the method is not enough: LDA's raises an error with the "lsqr" solver.
        with suppress(Exception):
            candidate.transform(X.copy())
            return candidate
    return None


@dataclass(frozen=True, eq=False)
class PluginMap:
    """A plug-in classifier that was fitted on class indices from 0.

    Its features are the output of `transformer`, or its class scores if that is None.
    """

    name: str
    classifier: Estimator
    prototypes: Array
    transformer: Any

    def transform_inputs(self, inputs: FeatureMatrix) -> Array:
        if self.transformer is None:
            return self.score_inputs(inputs)
        with translate_plugin_errors(f"The plug-in method {self.name!r} failed to transform"):
            features = self.transformer.transform(inputs.to_array())
            dense = features.toarray() if hasattr(features, "toarray") else features
            return np.asarray(dense, np.float64).reshape(len(inputs), -1)

    def score_inputs(self, inputs: FeatureMatrix) -> Array:
        return self._score_classes(self.classifier, inputs.to_array())

    def score_features(self, features: Array) -> Array:
        """If the classifier itself transforms, it takes no features; the nearest prototype does."""
        if self.transformer is None:
            return features
        if self.transformer is self.classifier:
            return -compute_distances(features, self.prototypes)
        return self._score_classes(cast("Pipeline", self.classifier)[-1], features)

    def _score_classes(self, classifier: Estimator, X: Array) -> Array:
        classes = np.arange(len(self.prototypes))
        with translate_plugin_errors(f"The plug-in method {self.name!r} failed to predict"):
            # Each call gets its own array, as a pipeline may transform it in place.
            predicted = np.ravel(classifier.predict(X.copy()))
            if len(predicted) != len(X) or not np.isin(predicted, classes).all():
                raise ValueError("predict must return one of the training labels for each row")
            predicted = predicted.astype(int)
            scores = _compute_plugin_scores(classifier, X, len(classes))
        if scores is None:
            return (predicted[:, None] == classes).astype(np.float64)
        # Some classifiers, such as SVC, rank by one rule and predict by another; predict wins.
        rows = np.flatnonzero(scores.argmax(axis=1) != predicted)
        scores[rows, predicted[rows]] = np.nextafter(scores[rows].max(axis=1), np.inf)
        return scores


type FeatureMap = LinearMap | KernelMap | ClassifierMap | PluginMap


def _compute_plugin_scores(classifier: Estimator, X: Array, class_count: int) -> Array | None:
    for name in ("decision_function", "predict_proba"):
        if hasattr(classifier, name):
            scores = np.array(getattr(classifier, name)(X.copy()), np.float64)
            if scores.ndim == 1 and class_count == 2:
                scores = np.column_stack([-scores, scores])
            if scores.shape == (len(X), class_count) and np.isfinite(scores).all():
                return scores
    return None
