"""The baselines without a feature space, and `normalize`, against independent oracles."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from workbench import Recipe, extract_features, register_method
from workbench.methods.classifiers import CRC, LinearSVM, NearestNeighbor
from workbench.methods.registry import METHODS, unregister_method
from workbench.recognition.training.fit import fit_model


@pytest.fixture(params=[6, 60], ids=["narrow", "wide"])
def classes(request):
    rng, y = np.random.default_rng(0), np.repeat(np.arange(4), [3, 9, 1, 8])
    centers = rng.normal(size=(4, request.param))[y]
    return *(centers + rng.normal(size=centers.shape) for _ in range(2)), y


def test_nearest_neighbor_scores_the_distance_to_the_nearest_sample(classes):
    X, probes, y = classes
    model = NearestNeighbor().fit(X, y)
    expected = [cdist(probes, X[y == label]).min(axis=1) for label in range(4)]
    assert_allclose(-model.decision_function(probes).T, expected)
    assert_array_equal(model.predict(probes), KNeighborsClassifier(1).fit(X, y).predict(probes))


def test_crc_scores_the_inverse_of_the_regularized_residual(classes):
    X, probes, y = classes
    dictionary = normalize(X).T
    for probe, scores in zip(probes, CRC(0.1).fit(X, y).decision_function(probes), strict=True):
        code = Ridge(0.1, fit_intercept=False).fit(dictionary, probe).coef_
        parts = [code * (y == label) for label in range(4)]
        residuals = [np.linalg.norm(probe - dictionary @ p) / np.linalg.norm(p) for p in parts]
        assert_allclose(1 / scores, residuals)


def test_the_linear_svm_has_the_decision_function_of_liblinear(classes):
    X, probes, y = classes
    # LIBLINEAR penalizes the intercept, which a large scaling makes negligible.
    oracle = LinearSVC(C=0.25, dual=False, intercept_scaling=1e3, tol=1e-10, max_iter=10**5)
    expected = oracle.fit(X, y).decision_function(probes)
    assert_allclose(LinearSVM(ridge=2).fit(X, y).decision_function(probes), expected, atol=0.01)


@parametrize_with_checks([NearestNeighbor(), CRC(), LinearSVM()])
def test_scikit_learn_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)


def test_a_plugin_replaces_a_baseline_of_the_same_name(small_dataset):
    baseline = fit_model(small_dataset, Recipe(method="crc", features="wavelet"))
    register_method("crc", NearestCentroid)
    try:
        model = fit_model(small_dataset, Recipe(method="crc", features="wavelet"))
        assert isinstance(model.feature_map.classifier, NearestCentroid)
        assert not baseline.has_current_extractors()
    finally:
        unregister_method("crc")
    assert not METHODS["crc"].is_plugin


def test_normalize_scales_each_feature_vector_to_unit_length(small_dataset, network):
    recipe = Recipe(features="pixels")
    expected = normalize(extract_features(small_dataset, recipe))
    assert_allclose(extract_features(small_dataset, recipe.changed(normalize=True)), expected)
    fused = extract_features(small_dataset, Recipe(features="fused", normalize=True))
    assert_allclose(np.linalg.norm(fused, axis=1), 1, atol=1e-5)
