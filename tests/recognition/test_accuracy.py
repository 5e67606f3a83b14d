"""Rank-1 accuracy of the default method on the public databases, over ten random splits."""

import numpy as np
import pytest

from workbench import Recipe
from workbench.datasets.splits import SplitProtocol
from workbench.recognition.trial import run_trial


@pytest.mark.parametrize(
    ("name", "features", "train_count", "expected"),
    [
        ("orl", "gabor", 1, 88),
        ("orl", "gabor", 2, 95),
        ("orl", "gabor", 5, 99.2),
        ("yaleb", "gabor", 2, 78),
        ("yaleb", "gabor", 5, 97),
        ("gt", "gabor", 2, 84),
        ("gt", "gabor", 5, 97),
        ("orl", "fused", 1, 99),
        ("gt", "auto", 1, 99),
        ("yaleb", "fused", 1, 97),
        ("yaleb", "fused", 5, 99.3),
        ("lfw", "auto", 1, 97.5),
        ("lfw", "auto", 5, 99.2),
    ],
)
def test_the_default_method_reaches_its_accuracy(
    database, feature_cache, request, name, features, train_count, expected
):
    dataset = request.getfixturevalue("lfw") if name == "lfw" else database(name)
    splits = SplitProtocol("random", train_count, repeats=10).create_splits(dataset)
    trials = (run_trial(dataset, Recipe(features=features), s, feature_cache) for s in splits)
    assert np.mean([trial.accuracy for trial in trials]) >= expected
