"""The defaults: class sizes, fused features, DCV, and recipes that coincide."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from workbench import Recipe, load_dataset
from workbench.datasets.splits import SplitProtocol
from workbench.methods.registry import PAPER_METHODS
from workbench.recognition.equivalence import create_paper_recipe, explain_equivalence
from workbench.recognition.training.cross_validation import compute_held_out_scores
from workbench.recognition.training.feature_matrix import FeatureMatrix, FeaturePart
from workbench.recognition.training.fit import apply_weights, compute_gabor_share, fit_model


def predict_rows(model, dataset, rows, cache):
    scores = model.score_rows(dataset, rows, cache)
    return model.classes[scores.argmax(axis=1)]


def measure_accuracy(dataset, recipe, train_per_person, cache):
    correct = [
        predict_rows(fit_model(dataset, recipe, split.train, cache), dataset, split.test, cache)
        == dataset.labels[split.test]
        for split in SplitProtocol("random", train_per_person, 10).create_splits(dataset)
    ]
    return 100 * np.concatenate(correct).mean()


@pytest.fixture(scope="module")
def five_people(shared, tmp_path_factory):
    directory = tmp_path_factory.mktemp("five-people")
    for person in sorted((shared / "data" / "gt").glob("s0[1-5]")):
        person.copy_into(directory)
    return load_dataset(directory)


@pytest.mark.parametrize("features", ["gabor", "fused"])
@pytest.mark.parametrize("method", PAPER_METHODS)
def test_one_person_with_many_photos_does_not_harm_the_others(
    method, features, five_people, feature_cache
):
    rows = np.arange(75).reshape(5, 15)
    probes, recipe, correct_counts = (
        rows[1:, 9:].ravel(),
        Recipe(method=method, features=features),
        [],
    )
    for train in (rows[:, 0], np.r_[rows[0], rows[1:, 0]]):
        model = fit_model(five_people, recipe, train, feature_cache)
        predicted = predict_rows(model, five_people, probes, feature_cache)
        correct_counts.append((predicted == probes // 15).sum())
    assert correct_counts[1] >= max(correct_counts[0] - 1, 21)


@pytest.mark.parametrize("method", PAPER_METHODS)
def test_a_burst_harms_neither_its_person_nor_the_others(method, five_people, feature_cache):
    rng, first = np.random.default_rng(0), five_people.faces[0]
    noisy = np.clip(first.crop + rng.normal(0, 3, (12, *first.crop.shape)), 0, 255)
    burst = [replace(first, pixels=pixels.astype(np.uint8)) for pixels in noisy]
    dataset = five_people.select_rows([0, 15, 30]).add_faces(burst, five_people.names[:1] * 12)
    model = fit_model(dataset, Recipe(method=method, features="fused"), cache=feature_cache)
    scores = model.score_faces(five_people.faces[:45], feature_cache)
    assert_array_equal(scores.argmax(axis=1), np.arange(45) // 15)


@pytest.mark.parametrize("person_count", [2, 3])
@pytest.mark.parametrize("features", ["deep", "fused"])
@pytest.mark.parametrize("method", PAPER_METHODS)
def test_a_few_people_are_ranked_from_one_photo_each(
    method, features, person_count, five_people, feature_cache
):
    rows, recipe = np.arange(15 * person_count), Recipe(method=method, features=features)
    model = fit_model(five_people, recipe, rows[::15], feature_cache)
    assert_array_equal(predict_rows(model, five_people, rows, feature_cache), rows // 15)


@pytest.mark.parametrize("person_count", [2, 5, 20])
@pytest.mark.parametrize("method", ["kdcv", "dcv", "kpca-lda", "eigenfaces"])
def test_strangers_go_to_the_largest_class_no_more_than_to_the_others(
    method, person_count, sample, feature_cache
):
    strangers, shares = np.arange(200, 400), []
    for largest in range(10):
        others = [10 * ((largest + offset) % 20) for offset in range(1, person_count)]
        train = np.r_[10 * largest + np.arange(10), others]
        model = fit_model(sample, Recipe(method=method), train, feature_cache)
        variants = (model, replace(model, size_correction=None))
        shares.append(
            [
                np.mean(predict_rows(m, sample, strangers, feature_cache) == largest)
                for m in variants
            ]
        )
    corrected, uncorrected = np.mean(shares, axis=0)
    assert corrected == pytest.approx(1 / person_count, abs=0.1)
    assert uncorrected > corrected


def test_held_out_scores_are_corrected_for_class_size_like_a_refit(sample, feature_cache):
    rows = np.array([10 * p + i for p in range(20) for i in range(10 if p < 4 else 2)])
    recipe = Recipe(features="wavelet", decision="distance", gamma_scale=4)
    closed_form = compute_held_out_scores(sample, recipe, rows, cache=feature_cache).argmax(axis=1)
    corrected, uncorrected = [], []
    for row in rows:
        model = fit_model(sample, recipe, rows[rows != row], feature_cache)
        corrected.extend(predict_rows(model, sample, [row], feature_cache))
        model = replace(model, size_correction=None)
        uncorrected.extend(predict_rows(model, sample, [row], feature_cache))
    assert (closed_form != corrected).sum() <= 3 < (closed_form != uncorrected).sum()


def test_fused_features_do_not_depend_on_the_scale_of_either_part():
    rng, labels = np.random.default_rng(0), np.arange(12) // 2
    gabor, embedding = rng.normal(size=(12, 50)), rng.normal(size=(12, 8))

    def fuse(*parts):
        inputs = FeatureMatrix(tuple(map(FeaturePart.from_vectors, parts)), (1.0, 1.0))
        return apply_weights(inputs, Recipe(), labels, np.arange(12))

    fused = fuse(gabor, embedding)
    assert_allclose(fuse(gabor * 7, embedding / 30).to_array(), fused.to_array())
    assert fused.compute_median_distance("inner", labels) == pytest.approx(1, rel=0.1)


def test_the_gabor_share_counts_distinct_images_of_the_smallest_classes():
    labels = np.arange(40) // 10
    assert compute_gabor_share(labels, np.arange(40)) == 0.3
    assert compute_gabor_share(labels, labels) == pytest.approx(0.05)
    assert compute_gabor_share(np.array([0] * 37 + [1, 2, 3]), np.arange(40)) < 0.07


def test_fused_features_identify_orl_from_one_image(network, sample, feature_cache):
    held_out = sample.select_rows(np.flatnonzero(sample.labels % 2))
    assert measure_accuracy(held_out, Recipe(features="fused"), 1, feature_cache) >= 99


def test_the_defaults_of_dcv_suit_pixels_and_gabor_features(sample, feature_cache):
    assert measure_accuracy(sample, Recipe(method="dcv", features="pixels"), 5, feature_cache) > 95
    by_score = Recipe(method="dcv", ridge=1e-4, decision="score")
    expected = measure_accuracy(sample, by_score, 2, feature_cache)
    assert measure_accuracy(sample, Recipe(method="dcv"), 2, feature_cache) > expected - 0.3


def test_a_paper_recipe_keeps_only_the_features():
    recipe = Recipe(features="lbp", preprocess="histeq", kernel="laplacian", gamma_scale=4, seed=3)
    common = {"features": "lbp", "preprocess": "histeq", "mirror": False, "seed": 3}
    assert create_paper_recipe(recipe, "kica") == Recipe(method="kica", **common)
    expected = Recipe(kernel="poly", gamma=1, ridge=0, decision="distance", **common)
    assert create_paper_recipe(recipe, "kdcv") == expected


@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        ({"degree": 5, "seed": 1}, {"false_accept": 0.1}, "differ in no setting"),
        ({"gamma": 0.01, "gamma_scale": 2}, {"gamma": 0.02}, "differ in no setting"),
        (
            {"method": "dcv"},
            {"kernel": "linear", "ridge": None, "decision": "distance"},
            "linear kernel",
        ),
        ({"ridge": 0}, {"method": "kpca-lda", "ridge": 0}, "least-squares"),
        ({"method": "kpca-lda"}, {}, "up to the effect of ridge"),
        ({"decision": "distance"}, {"method": "kpca-lda"}, None),
        ({"n_components": 5}, {"method": "kpca-lda", "n_components": 5}, "least-squares"),
        ({"mirror": False}, {"method": "kpca-lda"}, None),
        (
            {"method": "ica", "n_components": 5},
            {"method": "ica", "n_components": 5, "seed": 1},
            None,
        ),
    ],
)
def test_recipes_are_called_equivalent_exactly_if_they_predict_alike(
    first, second, reason, sample, feature_cache
):
    recipes = [Recipe(features="wavelet", **settings) for settings in (first, second)]
    train, explanation = np.flatnonzero(np.arange(400) % 10 < 2), explain_equivalence(*recipes)
    models = [fit_model(sample, recipe, train, feature_cache) for recipe in recipes]
    predictions = [predict_rows(model, sample, np.arange(400), feature_cache) for model in models]
    if reason is None:
        assert explanation is None
        assert not np.array_equal(*predictions)
    else:
        assert reason in explanation
        assert_array_equal(*predictions)


def test_kdcv_and_kpca_lda_differ_with_unequal_class_sizes():
    assert explain_equivalence(Recipe(), Recipe(method="kpca-lda"), [5, 5, 2]) is None
