import numpy as np
import pytest

from workbench import Recipe, WorkbenchError
from workbench.datasets.splits import Split, SplitProtocol
from workbench.evaluation.experiments.execution import compute_report
from workbench.evaluation.experiments.request import Request
from workbench.evaluation.label_scores import LabelScorer, get_sharing_key
from workbench.evaluation.perturbations import PERTURBATIONS, perturb_faces
from workbench.evaluation.sweep_variables import format_values, get_sweep_variables, parse_values
from workbench.features.cache import FeatureCache
from workbench.features.registry import FEATURE_SETS, register_extractor
from workbench.methods.registry import METHODS
from workbench.recognition.trial import run_trial

WAVELET = Recipe(features="wavelet", mirror=False)
PROTOCOL = SplitProtocol("random", 2, 2)


def create_sweep(recipes, protocol, variable, values=None, metric="accuracy"):
    return Request("sweep", recipes, protocol, variable=variable, values=values, metric=metric)


@pytest.fixture
def extracted_portraits():
    """Registers the extractor "recording", and returns the portraits that it has been given."""
    portraits = []

    def extract_thumbnail(portrait):
        portraits.append(portrait.tobytes())
        return portrait[::8, ::8, 0].ravel() / 255

    register_extractor("recording", extract_thumbnail)
    yield portraits
    del FEATURE_SETS["recording"]


@pytest.mark.parametrize(
    ("variable", "values"),
    [("gamma_scale", (0.1, 30)), ("kernel", ("linear", "rbf")), ("preprocess", ("none", "clahe"))],
)
def test_each_point_equals_a_separate_evaluation(session_dataset, run_experiment, variable, values):
    report = run_experiment(create_sweep((WAVELET,), PROTOCOL, variable, values), session_dataset)
    recipes = tuple(WAVELET.changed(**{variable: value}) for value in values)
    expected = run_experiment(Request("compare", recipes, PROTOCOL), session_dataset).data[
        "results"
    ]
    (result,), (chart,) = report.data["results"], report.figures
    assert result["accuracy"] == [entry["accuracy"] for entry in expected]
    assert chart.series[0].y.tolist() == pytest.approx(result["accuracy"])
    assert (chart.x_scale, list(chart.x_categories)) == (
        ("log", []) if variable == "gamma_scale" else ("linear", list(values))
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"features": "wavelet", "gamma_scale": 3, "ridge": 0.1},
        {"features": "gabor", "kernel": "laplacian", "mirror": False},
        {"features": "gabor", "gamma": 2},
        {"features": "wavelet", "kernel": "poly", "degree": 3, "ridge": 0},
        {"features": "wavelet", "method": "dcv", "decision": "score", "ridge": 1},
    ],
)
def test_shared_measures_give_the_scores_of_a_full_fit(small_dataset, feature_cache, settings):
    recipe, split = Recipe(**settings), PROTOCOL.create_splits(small_dataset)[0]
    key = get_sharing_key(small_dataset, recipe, split)
    scores, _ = LabelScorer(small_dataset, key, split, feature_cache).compute_scores(recipe)
    expected = run_trial(small_dataset, recipe, split, feature_cache).scores
    assert scores == pytest.approx(expected, abs=1e-4)


def test_unequal_classes_get_a_full_fit_and_a_singular_matrix_a_note(small_dataset, feature_cache):
    (split,) = SplitProtocol("first", 9).create_splits(small_dataset)
    assert not get_sharing_key(small_dataset, WAVELET, Split(split.train[4:], split.test))
    recipe = WAVELET.changed(kernel="linear", ridge=0, image_size="8x8")
    key = get_sharing_key(small_dataset, recipe, split)
    _, notes = LabelScorer(small_dataset, key, split, feature_cache).compute_scores(recipe)
    assert "ridge was raised" in notes[0]


def test_the_training_size_can_be_swept_for_the_eer(session_dataset, run_experiment):
    sweep = create_sweep((WAVELET,), PROTOCOL, "train_per_person", (1, 6), "eer")
    (result,) = run_experiment(sweep, session_dataset).data["results"]
    assert result["eer"][0] > result["eer"][1] + 1
    assert result["accuracy"][0] < result["accuracy"][1]


def test_a_sweep_extracts_each_image_once_and_computes_one_distance_table(
    small_dataset, extracted_portraits
):
    computed_keys = []

    class RecordingCache(FeatureCache):
        def get_or_compute(self, key, compute):
            return super().get_or_compute(key, lambda: (computed_keys.append(key), compute())[1])

    key_counts, recipe = [], Recipe(features="recording", mirror=False)
    for values in ((1,), (0.25, 0.5, 1, 2, 4)):
        computed_keys.clear()
        extracted_portraits.clear()
        sweep = create_sweep((recipe,), PROTOCOL, "gamma_scale", values)
        compute_report(sweep, small_dataset, RecordingCache())
        key_counts.append(len(computed_keys))
        assert len(small_dataset) <= len(extracted_portraits) < 1.5 * len(small_dataset)
    assert key_counts[0] == key_counts[1] > 0


@pytest.mark.parametrize("name", PERTURBATIONS)
def test_a_perturbation_starts_at_the_plain_result_and_degrades_it(
    session_dataset, run_experiment, name
):
    neutral = PERTURBATIONS[name].default_values[0]
    severe = {"noise": 255, "blur": 8, "occlusion": 0.7, "resolution": 0.02, "shift": 20}[name]
    recipe = WAVELET.changed(image_size="8x8") if name == "shift" else Recipe(features="lbp")
    sweep = create_sweep((recipe,), PROTOCOL, name, (neutral, severe))
    (result,) = run_experiment(sweep, session_dataset).data["results"]
    (plain,) = run_experiment(Request("compare", (recipe,), PROTOCOL), session_dataset).data[
        "results"
    ]
    assert result["accuracy"][0] == plain["accuracy"]
    assert result["accuracy"][1] < plain["accuracy"] - 15


def test_only_test_images_are_perturbed(small_dataset, extracted_portraits, run_experiment):
    sweep = create_sweep(
        (Recipe(features="recording", mirror=False),), SplitProtocol("first", 7), "noise", (30,)
    )
    run_experiment(sweep, small_dataset)
    noisy = [
        face.portrait.tobytes() for face in perturb_faces(small_dataset.faces, "noise", 30.0, 0)
    ]
    assert [image in extracted_portraits for image in noisy] == [row % 10 >= 7 for row in range(60)]


def test_perturbations_have_their_stated_strength_and_are_seeded(small_dataset):
    faces = small_dataset.faces[:8]
    for face, occluded in zip(faces, perturb_faces(faces, "occlusion", 0.3, 0), strict=True):
        assert (occluded.portrait != face.portrait).mean() == pytest.approx(0.3, abs=0.01)
    noisy, repeated, reseeded = (perturb_faces(faces, "noise", 10, s)[0].crop for s in (0, 0, 1))
    assert np.std(noisy.astype(int) - faces[0].crop) == pytest.approx(10, rel=0.03)
    assert np.array_equal(noisy, repeated)
    assert not np.array_equal(noisy, reseeded)


def test_a_failing_value_or_plugin_leaves_a_gap(small_dataset, plugins, run_experiment):
    recipes = tuple(
        WAVELET.changed(**settings)
        for settings in (
            {"kernel": "poly", "gamma": 99},
            {"method": "failing"},
            {"method": "centroid"},
        )
    )
    report = run_experiment(create_sweep(recipes, PROTOCOL, "degree", (2, 999)), small_dataset)
    kdcv, failing, centroid = (result["accuracy"] for result in report.data["results"])
    assert kdcv[0] > 80
    assert (kdcv[1], failing) == (None, [None, None])
    assert centroid[0] == centroid[1] > 80
    for phrase in ("KDCV at degree 999: failed", "deliberate failure", "centroid does not depend"):
        assert any(phrase in text for text in report.text)


def test_titles_and_captions_omit_the_swept_setting(small_dataset, run_experiment):
    recipes = WAVELET, WAVELET.changed(kernel="linear")
    report = run_experiment(create_sweep(recipes, PROTOCOL, "gamma_scale", (0.5, 2)), small_dataset)
    assert [result["title"] for result in report.data["results"]] == [
        "KDCV, Gaussian",
        "KDCV, Linear",
    ]
    assert "gamma_scale" not in report.figures[0].caption


@pytest.mark.parametrize("method", list(METHODS))
def test_default_values_are_valid_and_survive_formatting(method):
    recipes = (Recipe(method=method),)
    for variable in get_sweep_variables(recipes):
        values = create_sweep(recipes, PROTOCOL, variable).values
        assert len(values) >= 2
        assert parse_values(variable, ",".join(format_values(values)), recipes) == values


@pytest.mark.parametrize(
    ("variable", "values", "cause"),
    [
        ("colour", (1,), "Cannot sweep 'colour'"),
        ("degree", (2, 3), "degree has no effect"),
        ("occlusion", (20,), "from 0 to 1"),
        ("noise", (float("nan"),), "from 0 to 255"),
        ("ridge", (), "1 to 200 values"),
    ],
)
def test_an_invalid_sweep_is_refused(variable, values, cause):
    with pytest.raises(WorkbenchError, match=cause):
        create_sweep((WAVELET,), PROTOCOL, variable, values)
