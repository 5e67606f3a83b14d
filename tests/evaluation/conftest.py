from dataclasses import replace

import pytest
from sklearn.neighbors import NearestCentroid

from workbench.evaluation.experiments.execution import compute_report
from workbench.methods.registry import register_method, unregister_method


class FailingClassifier(NearestCentroid):
    def fit(self, X, y):
        raise RuntimeError("deliberate failure")


@pytest.fixture
def plugins():
    """Registers the methods "centroid" and "failing"."""
    register_method("centroid", NearestCentroid)
    register_method("failing", FailingClassifier)
    yield
    unregister_method("centroid")
    unregister_method("failing")


@pytest.fixture(scope="session")
def run_experiment(feature_cache):
    return lambda request, dataset, path=None: compute_report(request, dataset, feature_cache, path)


@pytest.fixture(scope="session")
def session_dataset(sample):
    """Twelve people whose images have the field `session`: a (4 each), b (3) and c (3)."""
    dataset = sample.select_rows(range(120))
    faces = (
        replace(face, metadata={"session": "aaaabbbccc"[row % 10]})
        for row, face in enumerate(dataset.faces)
    )
    return replace(dataset, faces=tuple(faces))
