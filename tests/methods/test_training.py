"""Fitting recipes: caching, stored state, updates, plug-ins and memory limits."""

import json
import pickle
import threading
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from workbench import KDCV, Recipe, WorkbenchError, register_method
from workbench.datasets.splits import Split
from workbench.features.cache import FeatureCache
from workbench.features.extractors import GaborExtractor
from workbench.methods.base import BaseClassifier
from workbench.methods.linear_algebra import CholeskyFactor, decompose_symmetric
from workbench.methods.registry import METHODS
from workbench.recognition.training import feature_matrix, memory
from workbench.recognition.training import fit as training
from workbench.recognition.training.cross_validation import compute_held_out_scores
from workbench.recognition.training.fit import fit_model, get_input_features, update_model
from workbench.recognition.training.fitted_model import FittedModel
from workbench.recognition.trial import run_trial
from workbench.storage.contents import FittedState
from workbench.utils import progress

TRAIN, TEST = np.arange(0, 60, 2), np.arange(1, 60, 2)
IMBALANCED = np.array([0, 1, 2, 3, 4, 5, 10, 20, 21, 40, 50])

each_method = pytest.mark.parametrize(
    "method", [name for name, spec in METHODS.items() if not spec.is_plugin]
)


def create_recipe(method, **settings):
    if METHODS[method].is_iterative:
        settings["n_components"] = 6
    return Recipe(method=method, **settings)


def refuse_call(*arguments):
    pytest.fail("This must not be computed again.")


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "laplacian"])
def test_mirror_equals_an_estimator_trained_on_flipped_images_too(kernel, small_dataset):
    recipe = Recipe(features="wavelet", kernel=kernel, ridge=0.01)
    model = fit_model(small_dataset, recipe, TRAIN, FeatureCache())
    X, y = get_input_features(small_dataset, recipe), small_dataset.labels
    flipped = X.reshape(-1, 28, 23)[:, :, ::-1].reshape(len(X), -1)
    gamma = KDCV(kernel).fit(X[TRAIN], y[TRAIN]).kernel_.gamma
    estimator = KDCV(kernel, gamma=gamma, ridge=0.01, decision="score")
    estimator.fit(np.vstack([X[TRAIN], flipped[TRAIN]]), np.tile(y[TRAIN], 2))
    assert_allclose(
        model.score_faces(small_dataset.faces), estimator.decision_function(X), atol=1e-7
    )


@each_method
def test_rows_faces_and_input_vectors_give_the_same_features(method, small_dataset, feature_cache):
    model = fit_model(small_dataset, create_recipe(method), TRAIN, feature_cache)
    faces = [small_dataset.faces[row] for row in TEST]
    expected = model.transform_rows(small_dataset, TEST, feature_cache)
    assert (model.score_features(expected).argmax(axis=1) == TEST // 10).mean() > 0.9
    assert_allclose(model.transform_faces(faces, feature_cache), expected, atol=1e-4)
    scores = model.score_rows(small_dataset, TEST, feature_cache)
    assert_allclose(scores, model.score_features(expected), atol=1e-4)
    inputs = model.get_input_vectors(faces, feature_cache)
    assert_allclose(model.transform_inputs(inputs), expected, atol=1e-4)
    assert model.transform_rows(small_dataset, TEST[:0]).shape == (0, expected.shape[1])


def test_rows_of_another_dataset_do_not_use_the_cached_tables(small_dataset, feature_cache):
    model = fit_model(small_dataset, Recipe(), TRAIN, feature_cache)
    reordered = small_dataset.select_rows(range(59, -1, -1))
    expected = model.transform_rows(small_dataset, 59 - TEST, feature_cache)
    assert_allclose(model.transform_rows(reordered, TEST, feature_cache), expected, atol=1e-4)


def test_other_parameters_and_splits_reuse_features_and_tables(small_dataset, monkeypatch):
    cache = FeatureCache()
    fit_model(small_dataset, Recipe(), TRAIN, cache)
    monkeypatch.setattr(GaborExtractor, "extract", refuse_call)
    monkeypatch.setattr(feature_matrix, "compute_pairwise", refuse_call)
    for recipe in (
        Recipe(gamma_scale=3),
        Recipe(kernel="poly"),
        Recipe(method="dcv", mirror=False),
    ):
        model = fit_model(small_dataset, recipe, TEST, cache)
        scores = model.score_features(model.transform_rows(small_dataset, TRAIN, cache))
        assert_array_equal(scores.argmax(axis=1), TRAIN // 10)


@each_method
def test_a_restored_state_gives_the_same_scores_without_fitting(
    method, small_dataset, feature_cache, monkeypatch
):
    model = fit_model(small_dataset, create_recipe(method), IMBALANCED, feature_cache)
    state, faces = model.to_state(), small_dataset.faces[::7]
    state = FittedState(json.loads(json.dumps(state.metadata)), state.arrays)
    monkeypatch.setattr(BaseClassifier, "_validate_training_data", refuse_call)
    features = model.transform_faces(faces, feature_cache)
    for copy in (FittedModel.from_state(state, model.recipe), pickle.loads(pickle.dumps(model))):
        assert list(copy.classes) == [0, 1, 2, 4, 5]
        assert (copy.notes, copy.convergence) == (model.notes, model.convergence)
        assert_allclose(copy.transform_faces(faces, feature_cache), features, atol=1e-5)
        for width in (3, None) if model.has_feature_space else (None,):
            leading = features[:, :width]
            assert_allclose(copy.score_features(leading), model.score_features(leading))


@pytest.mark.parametrize("method", ["kdcv", "kpca-lda", "ica", "crc"])
def test_a_state_with_a_truncated_or_missing_value_is_refused(method, small_dataset, feature_cache):
    model = fit_model(small_dataset, create_recipe(method), IMBALANCED, feature_cache)
    state = model.to_state()
    settings = state.metadata["method"]
    damaged_states = [
        *(replace(state, arrays=state.arrays | {k: v[:-1]}) for k, v in state.arrays.items()),
        *(
            replace(state, metadata={"method": {k: v for k, v in settings.items() if k != name}})
            for name in settings.keys() - {"code_hashes"}
        ),
    ]
    for damaged in damaged_states:
        with pytest.raises(WorkbenchError, match="fitted state of the model is damaged"):
            FittedModel.from_state(damaged, model.recipe)


def test_a_model_refuses_features_of_another_extractor_version(small_dataset, feature_cache):
    model = replace(fit_model(small_dataset, Recipe(), cache=feature_cache), extractor_ids=("old",))
    assert not model.has_current_extractors()
    with pytest.raises(WorkbenchError, match="train it again"):
        model.transform_faces(small_dataset.faces[:1])


def test_non_convergence_is_a_note_and_iterations_can_be_scored(small_dataset, feature_cache):
    snapshots, recipe = [], Recipe(method="kica", n_components=8, max_iter=3)
    model = fit_model(
        small_dataset, recipe, TRAIN, feature_cache, lambda get: snapshots.append(get())
    )
    assert not model.convergence.converged
    assert "did not converge" in model.notes[-1]
    assert [len(snapshot.convergence.curve) for snapshot in snapshots] == [1, 2, 3]
    assert_allclose(snapshots[-1].prototypes, model.prototypes)


@pytest.mark.parametrize("decision", ["score", "distance"])
def test_held_out_scores_equal_refitting(decision, small_dataset, feature_cache):
    recipe = Recipe(features="wavelet", gamma=0.05, decision=decision)
    scores = compute_held_out_scores(small_dataset, recipe, TRAIN, cache=feature_cache)
    refit = fit_model(small_dataset, recipe, TRAIN[1:], feature_cache)
    assert_allclose(scores[:1], refit.score_faces(small_dataset.faces[:1]), atol=1e-8)


def test_the_size_correction_of_held_out_scores_does_not_depend_on_the_label(
    small_dataset, feature_cache, monkeypatch
):
    rows, recipe = np.r_[0:6, 10:12, 20:22, 30:32], Recipe(features="gabor")
    corrected = compute_held_out_scores(small_dataset, recipe, rows, cache=feature_cache)
    monkeypatch.setattr("workbench.recognition.training.class_balance.MIN_SIZE_RATIO", np.inf)
    offsets = compute_held_out_scores(small_dataset, recipe, rows, cache=feature_cache) - corrected
    assert offsets[0, 0] > offsets[0, 1]
    assert_allclose(offsets, np.tile(offsets[0], (len(rows), 1)), atol=1e-6)


@pytest.mark.parametrize("method", ["kdcv", "kpca-lda"])
def test_adding_a_person_extends_the_factor_of_a_restored_model(method, sample, monkeypatch):
    monkeypatch.setattr(training, "FACTOR_ROW_RANGE", range(1000))
    before, added = sample.select_rows(range(100)), sample.faces[100:104]
    # This name sorts first, so every label changes.
    after, recipe = before.add_faces(added, ["A"] * 4), Recipe(method=method, gamma=8.0)
    expected = fit_model(after, recipe)
    model = FittedModel.from_state(
        fit_model(before, recipe).to_state(), recipe.changed(features="gabor")
    )
    cache = FeatureCache()
    cache.get_features(GaborExtractor(), sample.faces[100:120])
    monkeypatch.setattr(CholeskyFactor, "factorize", refuse_call)
    monkeypatch.setattr(GaborExtractor, "extract", refuse_call)
    updated = update_model(model, before, after, cache)
    updated = FittedModel.from_state(updated.to_state(), updated.recipe)
    probes = sample.faces[100:120]
    assert_allclose(
        updated.score_faces(probes, cache), expected.score_faces(probes, cache), atol=1e-3
    )


@pytest.mark.parametrize("method", ["kdcv", "eigenfaces"])
def test_removing_a_person_refits_from_the_stored_features(method, small_dataset, monkeypatch):
    monkeypatch.setattr(training, "FACTOR_ROW_RANGE", range(1000))
    recipe, after = Recipe(method=method), small_dataset.remove_rows(range(10, 20))
    model, expected = fit_model(small_dataset, recipe), fit_model(after, recipe)
    monkeypatch.setattr(GaborExtractor, "extract", refuse_call)
    updated = update_model(model, small_dataset, after)
    assert_allclose(updated.prototypes, expected.prototypes, atol=1e-4)


def test_adding_a_duplicate_without_a_ridge_raises_the_ridge(small_dataset, monkeypatch):
    monkeypatch.setattr(training, "FACTOR_ROW_RANGE", range(1000))
    model = fit_model(small_dataset, Recipe(ridge=0))
    after = small_dataset.add_faces(small_dataset.faces[:1], small_dataset.names[:1])
    assert "ridge was raised" in update_model(model, small_dataset, after).notes[0]


def test_ranking_by_label_score_solves_and_stores_no_eigenproblem(small_dataset, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(np.linalg, "eigh", refuse_call)
        model = fit_model(small_dataset, Recipe(), IMBALANCED)
        scores, state = model.score_faces(small_dataset.faces), model.to_state()
    assert "method_references" not in state.arrays
    assert state.arrays["method_coefficients"].dtype == np.float32
    assert state.arrays["method_features_0"].dtype == np.float16
    restored = FittedModel.from_state(state, model.recipe)
    features = restored.transform_faces(small_dataset.faces)
    assert_allclose(restored.score_features(features), scores, atol=1e-6)


def test_a_large_eigenproblem_is_abandoned_when_it_is_cancelled(monkeypatch):
    started, released = threading.Event(), threading.Event()
    monkeypatch.setattr(np.linalg, "eigh", lambda _: (started.set(), released.wait(60)))
    with progress.track_progress(None, started.is_set), pytest.raises(progress.Cancelled):
        decompose_symmetric(np.eye(1001))
    released.set()


class NearestMean:
    """A classifier that has only `fit` and `predict`."""

    def fit(self, X, y):
        self.means = np.array([X[y == label].mean(axis=0) for label in np.unique(y)])
        return self

    def predict(self, X):
        return np.linalg.norm(X[:, None] - self.means, axis=2).argmin(axis=1)


@pytest.mark.parametrize("person_count", [2, 6])
@pytest.mark.parametrize(
    "factory",
    [
        RidgeClassifier,
        KNeighborsClassifier,
        NearestMean,
        lambda: make_pipeline(PCA(5), SVC(decision_function_shape="ovo")),
    ],
)
def test_a_plugin_ranks_first_what_it_predicts(
    factory, person_count, register_plugin, small_dataset
):
    register_plugin(factory)
    recipe = Recipe(method="plugin", features="wavelet", mirror=False)
    rows, X = TRAIN[: 5 * person_count], get_input_features(small_dataset, recipe)
    model = fit_model(small_dataset, recipe, rows)
    scores = model.score_faces(small_dataset.faces)
    assert scores.shape == (60, person_count)
    assert_array_equal(scores.argmax(axis=1), factory().fit(X[rows], rows // 10).predict(X))
    assert model.to_state() is None


@pytest.mark.parametrize("last_step", [SVC, LinearDiscriminantAnalysis])
def test_a_pipeline_has_the_features_of_its_transform(last_step, register_plugin, small_dataset):
    register_plugin(lambda: make_pipeline(PCA(8, svd_solver="full"), last_step()))
    recipe = Recipe(method="plugin", features="wavelet", mirror=False, pca__n_components=7)
    trial = run_trial(small_dataset, recipe, Split(TRAIN, TEST))
    X = get_input_features(small_dataset, recipe)
    pipeline = make_pipeline(PCA(7, svd_solver="full"), last_step()).fit(X[TRAIN], TRAIN // 10)
    transformer = pipeline[:-1] if last_step is SVC else pipeline
    assert trial.model.has_feature_space
    assert_allclose(trial.features, transformer.transform(X[TEST]), atol=1e-8)
    assert_allclose(trial.scores, pipeline.decision_function(X[TEST]), atol=1e-6)


def test_a_plugin_is_seeded_by_the_recipe_and_never_shared(register_plugin, small_dataset):
    forest = RandomForestClassifier(3)
    register_plugin(lambda: forest)
    first, same, other = (
        fit_model(small_dataset, Recipe(method="plugin", features="wavelet", seed=seed)).prototypes
        for seed in (1, 1, 2)
    )
    assert_array_equal(first, same)
    assert not np.array_equal(first, other)
    assert not hasattr(forest, "classes_")


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        (lambda: 1 / 0, "failed to train: ZeroDivisionError"),
        (PCA, "must return a classifier with fit and predict; got PCA"),
        (lambda: KNeighborsClassifier(500), "failed to predict: ValueError"),
    ],
)
def test_a_failing_plugin_is_named(factory, message, register_plugin, small_dataset):
    register_plugin(factory)
    with pytest.raises(WorkbenchError, match=f"'plugin'.*{message}"):
        fit_model(small_dataset, Recipe(method="plugin", features="wavelet"))


@pytest.mark.parametrize(
    ("name", "factory", "message"),
    [("KDCV", SVC, "built-in"), ("a,b=c", SVC, "name must be"), ("svm", SVC(), "callable")],
)
def test_an_invalid_registration_is_refused(name, factory, message):
    with pytest.raises(WorkbenchError, match=message):
        register_method(name, factory)


def test_the_counts_of_all_lfw_fit_in_6_gib_and_larger_ones_are_refused():
    assert memory.estimate_memory(13_233, 5_749, Recipe()) < 6 * 2**30
    with pytest.raises(WorkbenchError, match=r"40,000 images of 400 people needs about .* GiB"):
        memory.check_memory(40_000, 400, Recipe())


@pytest.mark.parametrize("method", ["kdcv", "fisherfaces"])
def test_the_memory_estimate_covers_an_edit(method, sample):
    recipe, before = Recipe(method=method, features="gabor"), sample.select_rows(range(390))
    fit_model(before, recipe, np.arange(20))  # Imports are not part of the job.
    tracemalloc.start()
    try:
        update_model(fit_model(before, recipe), before, sample)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    estimate = memory.estimate_memory(400, 40, recipe) - memory.estimate_memory(0, 0, recipe)
    assert estimate / 4 < peak < estimate
