import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression

from workbench import Recipe
from workbench.explanation import bases
from workbench.features.extractors import PixelExtractor
from workbench.recognition.training.fit import fit_model
from workbench.recognition.training.preimages import PreImageRegressor


@pytest.fixture(scope="module")
def methods(small_dataset):
    recipes = {
        "Eigenfaces": Recipe(method="eigenfaces", features="pixels", mirror=False, n_components=20),
        "DCV": Recipe(method="dcv", features="wavelet"),
        "KDCV": Recipe(features="gabor"),
    }
    return [
        bases.create_method_images(title, fit_model(small_dataset, recipe), small_dataset)
        for title, recipe in recipes.items()
    ]


@pytest.mark.parametrize("count", [1, 3, 8])
def test_reconstruction_is_the_least_squares_fit_from_the_leading_features(small_dataset, count):
    model = fit_model(small_dataset, Recipe(method="ica", features="gabor", n_components=8))
    features = model.transform_faces(small_dataset.faces)[:, :count]
    pixels = PixelExtractor().extract(small_dataset.faces)
    expected = LinearRegression().fit(features, pixels).predict(features[:1]).clip(0, 1)
    image = PreImageRegressor(model, small_dataset).reconstruct_face(features[0])
    assert_allclose(image.ravel(), 255 * expected[0], atol=1)


def test_basis_montage_names_its_rows_and_marks_approximations(methods, small_dataset):
    montage = bases.create_basis_montage(methods, [0, 7])
    assert montage.row_labels == ["Eigenfaces", "DCV", "≈ KDCV"]
    assert montage.captions[:2] == ["Basis 1", "Basis 8"]
    assert [image.min() == 255 for image in montage.images] == [0, 0, 0, 1, 0, 1]
    expected = PCA(1).fit(PixelExtractor().extract(small_dataset.faces)).components_[0]
    assert abs(np.corrcoef(montage.images[0].ravel(), expected)[0, 1]) > 0.99


def test_each_prototype_resembles_its_own_person(methods, small_dataset):
    montage = bases.create_prototype_montage(methods, small_dataset, range(6))
    means = PixelExtractor().extract(small_dataset.faces).reshape(6, 10, -1).mean(axis=1)
    for row in np.reshape(montage.images, (3, 6, -1)).astype(float):
        similarities = (row - row.mean(axis=0)) @ (means - means.mean(axis=0)).T
        assert similarities.argmax(axis=1).tolist() == list(range(6))


def test_reconstruction_improves_with_more_features(methods, small_dataset):
    montage = bases.create_reconstruction_montage(methods[:1], small_dataset, 7)
    *images, original = np.array(montage.images, float)
    errors = [np.sqrt(np.mean((image - original) ** 2)) for image in images]
    assert errors == sorted(errors, reverse=True)
    assert montage.row_labels == [f"Eigenfaces\nRMSE {errors[-1]:.1f}"]


def test_large_training_set_is_limited_evenly(sample):
    dataset = sample.select_rows(np.tile(np.arange(400), 3))
    rows = bases.limit_training_rows(dataset, np.arange(1200))
    assert np.bincount(dataset.labels[rows]).tolist() == [25] * 40
