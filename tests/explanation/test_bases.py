import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression

from workbench import Recipe
from workbench.datasets.splits import Split
from workbench.detection.face import Face
from workbench.explanation.bases import create_image_table
from workbench.features.extractors import PixelExtractor
from workbench.methods.registry import BUILT_IN_METHODS
from workbench.recognition.training.fit import fit_model
from workbench.recognition.training.preimages import PreImageRegressor, compute_filters
from workbench.recognition.trial import run_trial
from workbench.utils.arrays import normalize_rows


@pytest.fixture(scope="module")
def trials(small_dataset):
    recipes = {
        "Eigenfaces": Recipe(method="eigenfaces", features="pixels", mirror=False, n_components=20),
        "DCV": Recipe(method="dcv", features="wavelet"),
        "KDCV": Recipe(features="gabor"),
    }
    split = Split(np.arange(60), np.arange(0))
    return {title: run_trial(small_dataset, recipe, split) for title, recipe in recipes.items()}


@pytest.mark.parametrize("method", ["kdcv", "kpca-lda"])
def test_a_nearly_linear_gaussian_kernel_has_the_filters_of_the_linear_kernel(method, sample):
    recipe, rows = Recipe(method=method, features="pixels", ridge=0), np.arange(0, 400, 2)
    linear, gaussian = (
        PreImageRegressor(fit_model(sample, each, rows), sample).create_basis_images("filters", 12)
        for each in (recipe.changed(kernel="linear"), recipe.changed(gamma_scale=1e-3))
    )
    for first, second in zip(linear, gaussian, strict=True):
        assert np.corrcoef(first.ravel(), second.ravel())[0, 1] > 0.95


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize(
    "settings",
    [{"method": name} for name in BUILT_IN_METHODS if name not in ("kica", "nearest-neighbor")]
    + [{"kernel": name} for name in ("poly", "laplacian")],
    ids=str,
)
def test_a_filter_is_the_gradient_of_its_feature_at_the_mean(settings, normalize, small_dataset):
    recipe = Recipe(features="pixels", image_size="10x12", normalize=normalize, **settings)
    model, scale = fit_model(small_dataset, recipe), normalize_rows if normalize else np.asarray
    point = scale(model.get_input_vectors(small_dataset.faces).mean(axis=0))
    step = 1e-8 * np.random.default_rng(0).normal(size=120)
    after, before = model.transform_inputs(scale(np.array([point + step, point - step])))
    error = np.linalg.norm(compute_filters(model) @ step - (after - before) / 2)
    assert error < 0.03 * np.linalg.norm(after - before) / 2


@pytest.mark.parametrize("count", [1, 3, 8])
def test_reconstruction_is_the_least_squares_fit_from_the_leading_features(small_dataset, count):
    model = fit_model(small_dataset, Recipe(method="ica", features="gabor", n_components=8))
    features = model.transform_faces(small_dataset.faces)[:, :count]
    regression = LinearRegression().fit(features, PixelExtractor().extract(small_dataset.faces))
    regressor = PreImageRegressor(model, small_dataset)
    expected = regression.predict(features[:1]).clip(0, 1)[0]
    assert_allclose(regressor.reconstruct_face(features[0]).ravel(), 255 * expected, atol=1)
    if count == 8:
        pattern = regressor.create_basis_images("patterns")[2].ravel()
        assert np.corrcoef(pattern, regression.coef_[:, 2])[0, 1] > 0.99


def test_a_black_image_is_rebuilt_with_its_kind_and_a_large_error(trials, small_dataset):
    black = Face.from_portrait(np.zeros((112, 92, 3), np.uint8))
    projection, _, regression = (
        PreImageRegressor(trial.model, small_dataset).create_reconstruction(
            trial.model.transform_faces([black])[0], black
        )
        for trial in trials.values()
    )
    assert (projection.is_regression, regression.is_regression) == (False, True)
    assert regression.error == pytest.approx(np.sqrt(np.mean(regression.image**2.0)))
    assert regression.error > 80 > projection.error
    assert regression.caption.startswith("Only a regression")


def test_a_table_of_filters_leaves_out_features_that_have_none(trials, small_dataset):
    assert list(create_image_table(trials, "patterns").rows) == list(trials)
    montage = create_image_table(trials, "filters").create_montage(4, 2)
    assert (montage.row_labels, montage.captions[:2]) == (["Eigenfaces", "DCV"], ["5", "6"])
    assert "Gabor features have no filters" in montage.caption
    assert [image.min() == 255 for image in montage.images] == [0, 0, 0, 1]
    expected = PCA(5, svd_solver="full").fit(PixelExtractor().extract(small_dataset.faces))
    assert abs(np.corrcoef(montage.images[0].ravel(), expected.components_[4])[0, 1]) > 0.99


def test_each_prototype_resembles_its_own_person(trials, small_dataset):
    montage = create_image_table(trials, "prototypes").create_montage(0, 6)
    assert montage.row_labels == ["Eigenfaces", "DCV", "≈ KDCV"]
    means = PixelExtractor().extract(small_dataset.faces).reshape(6, 10, -1).mean(axis=1)
    for row in np.reshape(montage.images, (3, 6, -1)).astype(float):
        similarities = (row - row.mean(axis=0)) @ (means - means.mean(axis=0)).T
        assert similarities.argmax(axis=1).tolist() == list(range(6))


def test_reconstruction_improves_with_more_features(trials):
    table = create_image_table({"Eigenfaces": trials["Eigenfaces"]}, "reconstructions", 7)
    ((label, (*images, original)),) = table.rows.items()
    errors = [np.sqrt(np.mean((image - original.astype(float)) ** 2)) for image in images]
    assert errors == sorted(errors, reverse=True)
    assert label == f"Eigenfaces\nProjection, error {errors[-1]:.0f}"
