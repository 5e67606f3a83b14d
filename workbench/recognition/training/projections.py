"""The fitted maps from input features to a method's features."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.methods.kernels import Kernel
from workbench.recognition.training.feature_matrix import FeatureMatrix
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError
from workbench.utils.progress import Cancelled


@dataclass(frozen=True, eq=False)
class LinearProjection:
    """(x − mean) componentsᵀ."""

    mean: Array
    components: Array

    def project(self, inputs: FeatureMatrix, training: FeatureMatrix) -> Array:
        return (inputs.to_array() - self.mean) @ self.components.T


@dataclass(frozen=True, eq=False)
class KernelProjection:
    """(k(x)ᵀ coefficients + intercept) axes; with `mirror`, k is averaged over mirror images."""

    kernel: Kernel
    mirror: bool
    coefficients: Array
    intercept: Array
    axes: Array

    def project(self, inputs: FeatureMatrix, training: FeatureMatrix) -> Array:
        values = inputs.compute_kernel(self.kernel, training, self.mirror)
        return (values @ self.coefficients + self.intercept) @ self.axes


@dataclass(frozen=True, eq=False)
class PluginProjection:
    """The class scores of a plug-in classifier that was fitted on class indices from 0."""

    name: str
    classifier: Any
    class_count: int

    def project(self, inputs: FeatureMatrix, training: FeatureMatrix) -> Array:
        with translate_plugin_errors(self.name, "predict"):
            # Each call gets its own array, as a Pipeline may transform it in place.
            predicted = np.ravel(self.classifier.predict(inputs.to_array()))
            is_known = np.isin(predicted, np.arange(self.class_count))
            if len(predicted) != len(inputs) or not is_known.all():
                raise ValueError("predict must return one of the training labels for each row")
            predicted = predicted.astype(int)
            scores = self._compute_scores(inputs.to_array())
        if scores is None:
            return (predicted[:, None] == np.arange(self.class_count)).astype(np.float64)
        # Some classifiers, such as SVC, rank by one rule and predict by another; predict wins.
        rows = np.flatnonzero(scores.argmax(axis=1) != predicted)
        scores[rows, predicted[rows]] = np.nextafter(scores[rows].max(axis=1), np.inf)
        return scores

    def _compute_scores(self, X: Array) -> Array | None:
        for name in ("decision_function", "predict_proba"):
            if hasattr(self.classifier, name):
                scores = np.array(getattr(self.classifier, name)(X), np.float64)
                if scores.ndim == 1 and self.class_count == 2:
                    scores = np.column_stack([-scores, scores])
                if scores.shape == (len(X), self.class_count) and np.isfinite(scores).all():
                    return scores
        return None


type Projection = LinearProjection | KernelProjection | PluginProjection


@contextmanager
def translate_plugin_errors(name: str, action: str) -> Iterator[None]:
    """Raise any failure of the plug-in method `name` as a `WorkbenchError`."""
    try:
        yield
    except Cancelled, MemoryError:
        raise
    except (Exception, SystemExit) as error:
        raise WorkbenchError(
            f"The plug-in method {name!r} failed to {action}: {type(error).__name__}: {error}"
        ) from error
