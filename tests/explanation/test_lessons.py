"""The figures of the lessons hold the quantities that their equations define."""

import re
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.decomposition import FastICA
from sklearn.metrics import mutual_info_score
from sklearn.metrics.pairwise import pairwise_kernels

from workbench import KDCV, Recipe, WorkbenchError
from workbench.explanation.comparisons import compute_amari_distance
from workbench.explanation.examples import LessonInput, select_examples
from workbench.explanation.independent_components import (
    compute_mutual_information,
    match_components,
)
from workbench.explanation.lessons import COMPONENT_STEPS, DISCRIMINANT_STEPS
from workbench.explanation.steps import create_report
from workbench.methods.registry import PAPER_METHODS
from workbench.reporting.export import write_figure

STEPS = (*DISCRIMINANT_STEPS, *COMPONENT_STEPS)


def create_input(dataset, **recipe_changes):
    """`recipe_changes` maps a method to settings of its recipe."""
    recipes = {
        method: Recipe(method=method, features="pixels", mirror=False).changed(
            **recipe_changes.get(method, {})
        )
        for method in PAPER_METHODS
    }
    styles = {name: index for index, name in enumerate(dataset.people)}
    return LessonInput(dataset, recipes, styles, person_count=4, person="s3", component_count=8)


def compute_step(title, inputs):
    return next(step for step in STEPS if step.title == title).compute_result(inputs)


def get_curves(chart):
    return {series.label: series.y for series in chart.series}


def test_examples_prefer_people_with_many_images_and_keep_groups_on_one_side(sample):
    dataset = sample.select_rows([0, *range(10, 30), 30, 31])
    dataset = replace(dataset, groups=np.arange(len(dataset)) // 2)
    examples = select_examples(dataset, 2)
    assert examples.people == ["s2", "s3"]
    groups = examples.dataset.groups
    assert len(examples.test)
    assert not set(groups[examples.train]) & set(groups[examples.test])


def test_one_person_is_refused(sample):
    with pytest.raises(WorkbenchError, match="at least two people"):
        select_examples(sample.select_rows(range(10)), 5)


def test_dcv_images_add_up_and_training_images_share_one_common_vector(sample):
    (montage,) = compute_step("DCV: common vector", create_input(sample)).figures
    images, common, within = np.array(montage.images, int).reshape(3, montage.columns, -1)
    assert "s3" in montage.title
    is_unclipped = (common % 255 > 0) & (within % 255 > 0)
    assert is_unclipped.mean() > 0.95
    assert np.abs(images - (common + within - 127.5))[is_unclipped].max() <= 1
    assert np.ptp(common[:5], axis=0).max() <= 1
    assert np.abs(common[5:] - common[0]).mean() > 5


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "laplacian"])
def test_kdcv_figures_match_the_kernel_and_the_estimator(sample, kernel):
    inputs = create_input(sample, kdcv={"kernel": kernel, "gamma": 0.004})
    examples, settings = inputs.examples, {"gamma": 0.004, "degree": 2, "coef0": 1}
    pixels = examples.extract_pixels((46, 56))[examples.train]
    expected = pairwise_kernels(pixels, metric=kernel, filter_params=True, **settings)
    heat_map, chart = compute_step("KDCV: kernel matrix", inputs).figures
    assert_allclose(heat_map.values, expected, rtol=1e-4)
    assert heat_map.rows == [name for name in examples.people for _ in range(5)]
    centering = np.eye(20) - 1 / 20
    eigenvalues = np.linalg.eigvalsh(centering @ expected @ centering)[:0:-1]
    assert_allclose(chart.series[0].y, 100 * eigenvalues / eigenvalues.sum(), rtol=1e-3)

    blocks = compute_step("KDCV: common vector", inputs).figures[0].values.reshape(4, 5, 4, 5)
    assert np.ptp(blocks, axis=(1, 3)).max() < 1e-8 * np.ptp(blocks)
    products, features = (each.values for each in compute_step("KDCV: Cholesky", inputs).figures)
    assert_allclose(features[5::5], np.linalg.cholesky(products), atol=1e-6 * features.max())
    estimator = KDCV(kernel=kernel, ridge=0, **settings).fit(pixels, examples.training_labels)
    assert_allclose(pdist(features[::5]), pdist(estimator.prototypes_), rtol=1e-3)


def test_discriminants_have_a_higher_fisher_criterion_than_principal_components(sample):
    chart, _ = compute_step("KPCA+LDA: Fisher", create_input(sample)).figures
    components, discriminants = get_curves(chart).values()
    assert_allclose(discriminants, [100] * 3, atol=0.01)
    assert components.max() < 99


def test_dcv_fails_where_its_null_space_vanishes_and_kdcv_does_not(sample):
    (chart,) = compute_step("Why KDCV: null space", create_input(sample)).figures
    curves, index = get_curves(chart), np.abs(chart.series[0].x - 160).argmin()
    assert chart.marker[1] == 160
    assert curves["DCV"][-1] > curves["Nearest mean"][-1] + 3
    assert curves["DCV"][index] < 88 < 97 < curves["KDCV"][index]


@pytest.mark.parametrize(("kernel", "is_curved"), [("rbf", True), ("linear", False)])
def test_only_a_nonlinear_kernel_separates_the_rings(sample, kernel, is_curved):
    inputs = create_input(sample, kdcv={"kernel": kernel})
    (montage,) = compute_step("Why KDCV: curves", inputs).figures
    dcv, kdcv = (int(text.split()[1].rstrip("%")) for text in montage.captions)
    assert dcv < 55
    assert kdcv > 95 if is_curved else kdcv < 55


def test_every_method_shows_its_classes_apart(sample):
    (panels,) = compute_step("Matching", replace(create_input(sample), person_count=6)).figures
    for chart in panels.charts[1:]:
        points = [(s.x[0], s.y[0]) for s in chart.series if s.kind == "prototypes"]
        assert pdist(points).min() > 0.25 * pdist(points).max()


def test_amari_distance_ignores_order_and_scale_but_not_rotation():
    assert compute_amari_distance(np.array([[0, -3, 0], [0.5, 0, 0], [0, 0, 2]])) == 0
    assert compute_amari_distance(np.array([[1, 1], [-1, 1]])) == 1
    cosine, sine = np.cos(0.2), np.sin(0.2)
    rotation = np.array([[cosine, -sine], [sine, cosine]])
    assert compute_amari_distance(rotation) == pytest.approx(np.tan(0.2))


@pytest.mark.parametrize(
    ("title", "kernel", "failing", "succeeding"),
    [
        ("Why ICA", "rbf", ["Whitened"], ["ICA"]),
        ("Why KICA", "rbf", ["Whitened", "ICA"], ["KICA"]),
        ("Why KICA", "linear", ["ICA", "KICA"], []),
    ],
)
def test_planted_sources_are_separated_over_20_seeds(sample, title, kernel, failing, succeeding):
    result = compute_step(title, create_input(sample, kica={"kernel": kernel}))
    distances = get_curves(result.figures[1])
    assert all((distances[name] > 0.1).sum() >= 12 for name in failing)
    assert all((distances[name] < 0.1).sum() >= 19 for name in succeeding)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_scikit_learn_fastica_also_fails_on_the_skewed_sources():
    distances = []
    for seed in range(20):
        generator = np.random.default_rng(seed)
        sources, mixing = generator.beta(1, 4, (2, 1000)), generator.normal(size=(2, 2))
        unmixing = FastICA(random_state=seed).fit((mixing @ sources).T).components_
        distances.append(compute_amari_distance(unmixing @ mixing))
    assert np.median(distances) > 0.2


def test_mutual_information_agrees_with_scikit_learn_and_sees_past_zero_correlation():
    x, noise = np.random.default_rng(0).normal(size=(2, 4000))
    sources = np.array([x, x**2, noise])
    bins = sources.argsort(axis=1).argsort(axis=1) // 500
    information = compute_mutual_information(sources)
    assert information[0, 1] == pytest.approx(mutual_info_score(bins[0], bins[1]) / np.log(2))
    assert information[0, 1] > 1.5 > 0.02 > information[0, 2]


def test_matching_undoes_a_permutation_and_sign_changes():
    reference = np.linalg.qr(np.random.default_rng(0).normal(size=(9, 4))).Q.T
    shuffled = reference[[2, 0, 3, 1]] * [[1], [-1], [-1], [1]]
    assert_array_equal(match_components(shuffled, reference), reference)


@pytest.mark.parametrize("title", ["ICA: rotation", "KICA: rotation"])
def test_rotation_keeps_components_white_and_lowers_their_dependence(sample, title):
    scatter, heat_map, chart = compute_step(title, create_input(sample)).figures
    assert_allclose(np.cov(scatter.series[0].x, scatter.series[0].y), np.eye(2), atol=2e-3)
    first, last = (
        each[np.triu_indices(8, 1)].mean() for each in (heat_map.values.T, heat_map.values)
    )
    assert last < 0.9 * first
    assert_allclose(chart.series[0].y[[0, -1]], [first, last])


@pytest.mark.parametrize(
    "rows", [[0, 10], [0, 1, 10], [0, 0, 0, 10, 10, 20]], ids=["one each", "uneven", "copies"]
)
def test_tiny_dataset_is_explained_without_undefined_values(sample, rows):
    inputs = create_input(sample.select_rows(rows))
    for step in STEPS:
        if not step.title.startswith("Why"):
            assert not re.search(r"\b(nan|inf)\b", step.compute_result(inputs).observation)
    with pytest.raises(WorkbenchError, match="holds out images"):
        compute_step("Why KDCV: null space", inputs)


def test_exported_decomposition_has_its_row_labels_and_its_data(sample, tmp_path):
    step = DISCRIMINANT_STEPS[1]
    (montage,) = create_report("", [(step, step.compute_result(create_input(sample)))]).figures
    assert "4 people, 20 training images" in montage.caption
    write_figure(path := tmp_path / "decomposition.svg", montage)
    assert "within-person" in path.read_text(encoding="utf-8")
