from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import orth
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.stats import ortho_group
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE, trustworthiness

from workbench import Recipe
from workbench.datasets.splits import SplitProtocol
from workbench.feature_space import tsne
from workbench.feature_space.coloring import create_coloring
from workbench.feature_space.decision_regions import compute_decision_regions
from workbench.feature_space.planes import find_best_plane, find_principal_axes, rotate_plane
from workbench.feature_space.projection import (
    ProjectionSettings,
    estimate_features,
    interpolate_projections,
    match_extent,
    project_prototypes,
    project_trial,
)
from workbench.recognition.trial import run_trial
from workbench.utils.progress import Cancelled, track_progress

WITH_TRAINING = ProjectionSettings(includes_training=True)


@pytest.fixture
def create_trial(sample, feature_cache):
    def create(person_count=8, **settings):
        dataset = sample.select_rows(np.arange(10 * person_count))
        (split,) = SplitProtocol("first", train_per_person=5).create_splits(dataset)
        recipe = Recipe(**{"features": "wavelet", "mirror": False} | settings)
        return run_trial(dataset, recipe, split, feature_cache)

    return create


def create_blobs(count, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % 10
    return 3 * rng.normal(size=(10, 20))[labels] + rng.normal(size=(count, 20))


@pytest.mark.parametrize("count", [3, 4, 12, 40, 400])
def test_best_plane_is_an_orthogonal_projection_invariant_to_rotation(count):
    rng = np.random.default_rng(count)
    prototypes = rng.normal(size=(count, 30)) * np.geomspace(3, 1, 30)
    rotated = prototypes @ ortho_group.rvs(30, random_state=0)
    plane, other = (find_best_plane(each, each[:0]) for each in (prototypes, rotated))
    gram = plane.basis.T @ plane.basis
    assert gram / gram[0, 0] == pytest.approx(np.eye(2), abs=1e-8)
    distances = pdist(plane.transform_points(prototypes))
    assert distances == pytest.approx(pdist(other.transform_points(rotated)), abs=1e-4)


def test_best_plane_separates_equidistant_prototypes():
    simplex = np.eye(40)
    positions = find_best_plane(simplex, simplex[:0]).transform_points(simplex)
    # Evenly spread over a disc of this RMS radius, 40 points would be about 0.4 apart.
    assert pdist(positions).min() > 0.2


def test_randomized_principal_axes_match_the_svd():
    rows = np.random.default_rng(0).normal(size=(500, 400)) * np.r_[9, 6, np.ones(398)]
    expected = np.linalg.svd(rows, full_matrices=False)[2][:2]
    assert np.abs(expected @ find_principal_axes(rows, 2)) == pytest.approx(np.eye(2), abs=1e-3)


def test_rotation_is_orthogonal_continuous_and_visits_the_hidden_principal_axes():
    rng = np.random.default_rng(0)
    samples = rng.normal(size=(300, 9)) * np.geomspace(9, 1, 9)
    plane = find_best_plane(samples[:3], samples)
    axes = np.linalg.qr(plane.basis)[0]
    hidden = PCA().fit(samples - samples @ axes @ axes.T).explained_variance_
    bases = [rotate_plane(plane, samples, angle).basis for angle in range(0, 271, 3)]
    bases = np.array(bases) / np.linalg.norm(plane.basis[:, 0])
    assert np.allclose(bases.transpose(0, 2, 1) @ bases, np.eye(2))
    assert np.linalg.norm(np.diff(bases, axis=0), axis=1).max() < np.radians(3)
    for turn in (1, 2, 3):
        variances = (samples @ bases[30 * turn]).var(axis=0, ddof=1)
        assert variances == pytest.approx(hidden[2 * turn - 2 : 2 * turn])


@pytest.mark.parametrize("dimension_count", [1, 2, 3])
def test_rotation_stops_at_the_last_dimension(dimension_count):
    samples = np.random.default_rng(0).normal(size=(50, dimension_count)).astype(np.float32)
    plane = rotate_plane(find_best_plane(samples[:6], samples), samples, 200)
    assert np.linalg.matrix_rank(plane.basis) == min(dimension_count, 2)
    assert (plane.compute_kept_variance(samples) > 0.999) == (dimension_count < 3)


@pytest.mark.parametrize(
    "settings",
    [ProjectionSettings(rotation=40), WITH_TRAINING, ProjectionSettings("features", (3, 3))],
)
def test_kept_variance_and_nearest_prototypes_match_the_full_space(create_trial, settings):
    trial = create_trial(20, features="pixels")
    projection = project_trial(trial, range(2, 14), settings)
    is_test, features = (
        ~projection.is_training,
        trial.features[np.isin(trial.rows, projection.rows)],
    )
    kept = features @ orth(projection.plane.basis)
    assert projection.kept_variance == pytest.approx(kept.var(0).sum() / features.var(0).sum())
    nearest = cdist(features, trial.model.prototypes).argmin(axis=1)
    assert projection.nearest_labels[is_test].tolist() == nearest.tolist()
    apparent = projection.people[cdist(projection.points[is_test], projection.prototypes).argmin(1)]
    assert projection.nearest_agreement == (apparent == nearest).mean() < 1
    caption = projection.create_chart("", np.arange(20)).caption
    assert caption == (
        f"Keeps {projection.kept_variance:.0%} of the variance and "
        f"{projection.nearest_agreement:.0%} of the nearest prototypes, in 2 of 19 dimensions."
    )


@pytest.mark.parametrize(
    ("values", "expected_labels", "expected_indices"),
    [
        (["10", "-5", "2.5", ""], ["-5", "2.5", "10", "no value"], [2, 0, 1, 3]),
        (["b", "a", "b"], ["a", "b"], [1, 0, 1]),
        (list("987654321"), ["1 to 2", "3 to 4", *"56789"], [6, 5, 4, 3, 2, 1, 1, 0, 0]),
        (list("abcdefghijkk"), [*"abcdefghik", "other"], [*range(9), 10, 9, 9]),
    ],
)
def test_coloring_orders_numbers_and_bounds_the_legend(
    sample, values, expected_labels, expected_indices
):
    dataset = sample.select_rows(range(len(values)))
    faces = [replace(f, metadata={"x": v}) for f, v in zip(dataset.faces, values, strict=True)]
    coloring = create_coloring(replace(dataset, faces=tuple(faces)), "x")
    assert (coloring.labels, coloring.indices.tolist()) == (expected_labels, expected_indices)
    assert len({style.color for style in coloring.styles}) == len(expected_labels)


def test_ica_and_eigenfaces_share_one_rule(create_trial):
    for method in ("ica", "kica", "eigenfaces"):
        trial = create_trial(method=method, n_components=10)
        projection = project_trial(trial)
        expected = find_best_plane(trial.model.prototypes, trial.features)
        assert projection.points == pytest.approx(expected.transform_points(trial.features))
        assert projection.axis_titles[0] == f"Best plane of the {trial.recipe.title} space, axis 1"


def test_dcv_collapses_the_training_images_along_the_transition(create_trial):
    trial = create_trial(method="dcv", ridge=0)
    end = project_trial(trial, None, WITH_TRAINING)
    start = match_extent(project_trial(trial, None, WITH_TRAINING, "input", end), end)
    spreads = [
        interpolate_projections(start, end, t).compute_training_spread() for t in (0, 0.5, 1)
    ]
    assert np.array_equal(start.rows, end.rows)
    assert spreads[0] > 0.05
    assert spreads[1:] == pytest.approx([spreads[0] / 2, 0], abs=1e-6)


def test_match_extent_keeps_the_plane_consistent(create_trial):
    trial = create_trial()
    end = project_trial(trial, settings=ProjectionSettings("features", (2, 0)))
    assert end.points == pytest.approx(trial.features[:, [2, 0]])
    start = match_extent(project_trial(trial, space="input"), end)
    inputs = trial.model.get_input_vectors([trial.dataset.faces[row] for row in start.rows])
    assert start.transform_points(inputs) == pytest.approx(start.points, abs=1e-6)


def test_reference_aligns_the_layouts_of_two_methods(create_trial):
    reference = project_trial(create_trial(method="kdcv"))
    aligned = project_trial(create_trial(method="dcv"), reference=reference)
    assert np.linalg.norm(aligned.prototypes - reference.prototypes, axis=1).mean() < 0.25


@pytest.mark.parametrize("kind", ["plane", "features", "tsne"])
@pytest.mark.parametrize("space", ["input", "method"])
@pytest.mark.parametrize(("person_count", "people"), [(2, None), (8, []), (8, [3]), (8, [1, 6])])
def test_few_people_give_finite_positions(create_trial, person_count, people, kind, space):
    projection = project_trial(create_trial(person_count), people, ProjectionSettings(kind), space)
    expected_count = person_count if people is None else len(people)
    assert projection.points.shape == (5 * expected_count, 2)
    assert np.isfinite(np.vstack([projection.points, projection.prototypes])).all()
    assert projection.dataset.labels[projection.example_rows].tolist() == projection.people.tolist()


def test_prototype_projection_positions_new_features(create_trial):
    trial = create_trial()
    projection = project_prototypes(trial.model, trial.dataset)
    positions = projection.transform_points(trial.model.prototypes)
    assert positions == pytest.approx(projection.prototypes)
    assert projection.names == list(trial.dataset.people)
    assert not len(projection.rows)


def test_estimated_features_project_to_the_position(create_trial):
    trial = create_trial()
    projection, position = project_trial(trial), np.array([0.3, -0.7])
    features = estimate_features(trial, projection, position)
    assert projection.transform_points(features) == pytest.approx(position)


@pytest.mark.parametrize("space", ["input", "method"])
def test_decision_regions_agree_with_direct_predictions(create_trial, space):
    trial = create_trial(gamma_scale=4)
    model, projection = trial.model, project_trial(trial, [0, 3, 6], space=space)
    regions = compute_decision_regions(model, projection, projection.points)
    fractions = np.random.default_rng(0).uniform(0.15, 0.85, (300, 2))
    vectors = projection.plane.lift_points(regions.low + fractions * (regions.high - regions.low))
    features = model.transform_inputs(vectors) if space == "input" else vectors
    expected = projection.people[model.score_features(features)[:, [0, 3, 6]].argmax(axis=1)]
    columns, rows = (fractions * len(regions.labels)).astype(int).T
    assert len(set(expected)) == 3
    assert (regions.labels[rows, columns] == expected).mean() > 0.98
    assert compute_decision_regions(model, project_trial(trial), projection.points) is None


def test_affinities_have_the_requested_perplexity():
    points = create_blobs(200)
    neighbors, probabilities = tsne.compute_affinities(points, 12)
    expected_neighbors = np.argsort(squareform(pdist(points)), axis=1)[:, 1:37]
    assert np.array_equal(np.sort(neighbors), np.sort(expected_neighbors))
    entropy = -(probabilities * np.log(probabilities + 1e-300)).sum(axis=1)
    assert np.exp(entropy) == pytest.approx(12, rel=1e-3)


def test_both_repulsions_match_the_definition():
    positions = 12 * np.random.default_rng(0).normal(size=(600, 2))
    offsets = positions[:, None] - positions
    kernel = 1 / (1 + (offsets**2).sum(axis=2)) - np.eye(600)
    expected = (kernel[..., None] ** 2 * offsets).sum(axis=1) / kernel.sum()
    for compute, tolerance in (
        (tsne.compute_exact_repulsion, 1e-3),
        (tsne.compute_grid_repulsion, 0.1),
    ):
        assert np.linalg.norm(compute(positions) - expected) < tolerance * np.linalg.norm(expected)


def test_tsne_preserves_neighbors_as_well_as_scikit_learn():
    points = create_blobs(120)
    expected = trustworthiness(points, TSNE(random_state=0, method="exact").fit_transform(points))
    assert trustworthiness(points, tsne.embed_tsne(points, points[:, :2])) > expected - 0.01


def test_tsne_can_be_cancelled_between_iterations():
    points, reports = create_blobs(100), []
    with (
        track_progress(lambda *report: reports.append(report), lambda: len(reports) > 9),
        pytest.raises(Cancelled),
    ):
        tsne.embed_tsne(points, points[:, :2])
    assert reports[-1][:2] == ("t-SNE", 8)
