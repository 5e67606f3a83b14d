from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.model_selection import cross_val_score

from tests.methods import oracles
from workbench import DCV, KDCV, KPCALDA, Eigenfaces, Fisherfaces, WorkbenchError
from workbench.methods.interpolation import solve_interpolation

KERNELS = [
    {"kernel": "linear"},
    {"kernel": "poly", "degree": 2, "gamma": 1.0, "coef0": 1.0},
    {"kernel": "rbf", "gamma": 0.01},
    {"kernel": "laplacian", "gamma": 0.02},
]
each_kernel = pytest.mark.parametrize("settings", KERNELS, ids=lambda value: value["kernel"])


def create_classes(sizes=(2, 5, 3, 1, 4), width=40, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    X = rng.normal(size=(len(sizes), width))[y] + 0.5 * rng.normal(size=(len(y), width))
    return X, y, rng.normal(size=(7, width))


def create_reference_kernel(settings):
    parameters = {name: value for name, value in settings.items() if name != "kernel"}
    return partial(pairwise_kernels, metric=settings["kernel"], **parameters)


def compute_distances(model, probes):
    return -model.discriminants_.matcher.score_features(model.transform(probes))


@pytest.mark.parametrize(
    "oracle", [oracles.solve_dcv_by_eigenproblems, oracles.solve_dcv_by_gram_schmidt]
)
def test_dcv_gives_the_papers_distances_and_common_vectors(oracle):
    X, y, probes = create_classes()
    expected, common = oracle(X, y, probes)
    model = DCV().fit(X, y)
    assert_allclose(compute_distances(model, probes), expected, rtol=1e-9)
    assert_allclose(model.common_vectors_, common, atol=1e-9)


@each_kernel
def test_kdcv_gives_the_papers_distances(settings):
    X, y, probes = create_classes()
    expected = oracles.solve_kdcv(create_reference_kernel(settings), X, y, probes)
    assert_allclose(compute_distances(KDCV(**settings).fit(X, y), probes), expected, rtol=1e-8)


@each_kernel
def test_kpca_lda_gives_the_distances_of_the_two_eigenproblems(settings):
    X, y, probes = create_classes()
    expected = oracles.solve_kpca_lda(create_reference_kernel(settings), X, y, probes)
    assert_allclose(compute_distances(KPCALDA(**settings).fit(X, y), probes), expected, rtol=1e-6)


@each_kernel
def test_w_is_orthonormal_in_feature_space(settings):
    X, y, _ = create_classes()
    model = KDCV(**settings).fit(X, y)
    W = model.dual_coef_ @ model.axes_
    assert_allclose(W.T @ create_reference_kernel(settings)(X, X) @ W, np.eye(4), atol=1e-8)


def test_linear_kdcv_is_dcv_with_an_orthonormal_basis():
    X, y, probes = create_classes()
    dcv = DCV().fit(X, y)
    assert_allclose(KDCV("linear").fit(X, y).transform(probes), dcv.transform(probes), atol=1e-9)
    assert_allclose(dcv.components_ @ dcv.components_.T, np.eye(4), atol=1e-9)


@given(st.lists(st.integers(1, 6), min_size=2, max_size=6), st.integers(0, 99))
def test_a_persons_training_images_project_to_one_point(sizes, seed):
    X, y, _ = create_classes(sizes, seed=seed)
    for model in (DCV(), KDCV(), KPCALDA()):
        assert_allclose(model.fit(X, y).transform(X), model.prototypes_[y], atol=1e-6)


@each_kernel
@pytest.mark.parametrize("decision", ["score", "distance"])
@pytest.mark.parametrize("group_size", [1, 3])
def test_closed_form_cross_validation_equals_refitting(settings, decision, group_size):
    X, y, _ = create_classes((4, 6, 5, 7))
    groups = np.arange(len(y)) // group_size
    solution = solve_interpolation(create_reference_kernel(settings)(X, X), y, 1e-3)
    closed_form = {
        "score": solution.compute_held_out_scores(groups),
        "distance": -solution.compute_held_out_distances(groups),
    }[decision]
    for group in np.unique(groups):
        is_held_out = groups == group
        refit = KDCV(**settings, ridge=1e-3, decision=decision).fit(
            X[~is_held_out], y[~is_held_out]
        )
        expected = refit.decision_function(X[is_held_out])
        assert_allclose(closed_form[is_held_out], expected, rtol=1e-8, atol=1e-8)


def test_scores_without_a_whole_class_equal_refitting():
    X, y, _ = create_classes((4, 6, 5, 7))
    solution = solve_interpolation(pairwise_kernels(X, metric="rbf", gamma=0.01), y, 1e-3)
    scores, labels = solution.score_held_out_classes(np.array([0, 2]))
    for label in (0, 2):
        refit = KDCV(gamma=0.01, ridge=1e-3, decision="score").fit(X[y != label], y[y != label])
        expected = np.insert(refit.decision_function(X[y == label]), label, 0, axis=1)
        assert_allclose(scores[labels == label], expected, atol=1e-8)


@each_kernel
@pytest.mark.parametrize("method", [KDCV, KPCALDA])
def test_a_precomputed_kernel_gives_the_same_features_and_is_not_modified(method, settings):
    X, y, probes = create_classes()
    kernel = create_reference_kernel(settings)
    matrix = kernel(X, X)
    features = method("precomputed").fit(matrix, y).transform(kernel(probes, X))
    assert_allclose(features, method(**settings).fit(X, y).transform(probes), atol=1e-7)
    assert_allclose(matrix, kernel(X, X))


def test_cross_validation_slices_both_axes_of_a_precomputed_kernel():
    X, y, _ = create_classes((6, 6, 6))
    assert cross_val_score(KDCV("precomputed"), X @ X.T, y, cv=3).min() == 1
    with pytest.raises(WorkbenchError, match="square matrix"):
        KDCV("precomputed").fit(X, y)


@pytest.mark.parametrize("has_duplicates", [False, True])
def test_float32_input_gives_the_scores_of_float64_input(has_duplicates):
    X, y, _ = create_classes([35] * 20, width=60)
    X += 100  # Far from the origin, where uncentered float32 distances would lose their digits.
    if has_duplicates:
        X[-20:], y[-20:] = X[:20], y[:20]
    probes = X[:9] + 0.3
    single = KDCV(ridge=1e-4, decision="score").fit(X.astype(np.float32), y)
    double = KDCV(ridge=1e-4, decision="score").fit(X, y)
    assert single.dual_coef_.dtype == (np.float64 if has_duplicates else np.float32)
    expected = double.decision_function(probes)
    assert_allclose(single.decision_function(probes.astype(np.float32)), expected, atol=2e-3)


def test_the_automatic_ridge_follows_the_scale_of_the_data():
    X, y, probes = create_classes()
    model, scaled = (DCV(ridge=None, decision="score").fit(X * factor, y) for factor in (1, 255))
    assert model.ridge_ == pytest.approx(0.05 * X.var(axis=0).sum())
    assert_allclose(scaled.decision_function(probes * 255), model.decision_function(probes))


def test_blocked_factorization_holds_for_many_samples():
    X, y, probes = create_classes([35] * 20, width=30)
    expected = oracles.solve_kdcv(create_reference_kernel(KERNELS[3]), X, y, probes)
    assert_allclose(compute_distances(KDCV(**KERNELS[3]).fit(X, y), probes), expected, rtol=1e-7)


def test_baselines_span_what_scikit_learn_finds():
    X, y, _ = create_classes((20, 20, 20), width=8)

    def compute_projector(rows):
        return np.linalg.pinv(rows) @ rows

    pca, lda = PCA(3).fit(X).components_, LinearDiscriminantAnalysis().fit(X, y).scalings_.T
    assert_allclose(
        compute_projector(Eigenfaces(3).fit(X, y).components_), compute_projector(pca), atol=1e-8
    )
    assert_allclose(
        compute_projector(Fisherfaces().fit(X, y).components_), compute_projector(lda), atol=1e-8
    )


def test_a_singular_kernel_is_regularized_with_a_note():
    X, y, _ = create_classes((20, 20, 20), width=5)
    model = DCV().fit(X, y)
    assert "ridge was raised" in model.notes_[0]
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kernel": "poly", "degree": 900, "gamma": 50}, "overflows; lower degree"),
        ({"gamma": 1e-200}, "same value; raise gamma"),
        ({"gamma": -1}, "gamma must be"),
        ({"kernel": "sigmoid"}, "kernel must be one of"),
    ],
)
def test_an_impossible_kernel_is_refused_by_the_name_of_its_setting(settings, message):
    with pytest.raises(WorkbenchError, match=message):
        KDCV(**settings).fit(*create_classes()[:2])
