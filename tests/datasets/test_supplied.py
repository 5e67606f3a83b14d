"""An array file's own pixels, and feature matrices."""

import numpy as np
import pytest
from PIL import Image
from scipy.io import loadmat, savemat

import workbench
from workbench import Recipe, WorkbenchError, create_dataset, load_dataset
from workbench.datasets.sample import load_sample_images
from workbench.datasets.splits import Split
from workbench.datasets.supplied import describe_pixels
from workbench.evaluation.perturbations import perturb_faces
from workbench.recognition.resolution import get_recipe_extractors, resolve_recipe
from workbench.recognition.trial import run_trial

SAMPLES = load_sample_images()[:4, :5].reshape(20, 112, 92)
IMAGES = np.array([Image.fromarray(image).resize((32, 32)) for image in SAMPLES])
LABELS = np.repeat([1, 2, 3, 4], 5)
VECTORS = np.random.default_rng(0).normal(size=(20, 24)) + 9 * np.eye(24)[LABELS]
NAMES = np.array(["ann", "bob", "cy", "di"])[LABELS - 1]


def extract_features(dataset, faces=None, **settings):
    (extractor,) = get_recipe_extractors(resolve_recipe(Recipe(**settings), dataset))
    return extractor.extract(faces or dataset.faces)


@pytest.mark.parametrize(
    ("values", "scale"),
    [(IMAGES, 255), (IMAGES * 1.0, 255), (IMAGES / 256, 1), ((IMAGES - 100.3) / 50, 1)],
)
def test_pixel_features_are_the_files_own_values(tmp_path, values, scale):
    savemat(tmp_path / "a.mat", {"fea": values.swapaxes(1, 2).reshape(20, -1), "gnd": LABELS})
    dataset = load_dataset(tmp_path / "a.mat")
    expected = values.reshape(20, -1) / scale
    np.testing.assert_array_equal(extract_features(dataset, features="pixels"), expected)
    assert describe_pixels(dataset, "pixels", (32, 32)) == "grey pixels as supplied, 32×32"
    assert describe_pixels(dataset, "pixels", (20, 20)) == (
        "32×32 crops, trimmed and resized to 92×112, converted to grey, resized to 20×20"
    )


def test_a_degraded_image_keeps_the_frame_of_the_original():
    dataset = create_dataset(IMAGES, LABELS)
    faces = perturb_faces(dataset.faces, "noise", 1, 0)
    errors = extract_features(dataset, faces, features="pixels") - IMAGES.reshape(20, -1) / 255
    assert 0 < np.abs(errors).mean() < 0.02


def test_an_image_size_equal_to_the_crops_leaves_them_untouched(source):
    source.write_images("{name}/{index}.png", lambda p, i: Image.fromarray(IMAGES[5 * p + i]))
    features = extract_features(source.load(), features="pixels", image_size="32x32")
    np.testing.assert_array_equal(features[:4], IMAGES[:4].reshape(4, -1) / 255)


def test_a_reopened_model_keeps_the_pixels(tmp_path, monkeypatch):
    dataset = create_dataset(IMAGES / 256, LABELS)
    workbench.Recognizer(dataset, Recipe(method="dcv", features="pixels")).save(tmp_path / "a.fwm")
    monkeypatch.setattr("workbench.recognition.pipeline.fit_model", None)
    recognizer = workbench.Recognizer.load(tmp_path / "a.fwm")
    features = extract_features(recognizer.dataset, features="pixels")
    np.testing.assert_array_equal(features, IMAGES.reshape(20, -1) / 256)
    assert recognizer.dataset.fingerprint == dataset.fingerprint
    (found,) = recognizer.identify(IMAGES[7])
    probe = extract_features(recognizer.dataset, [found.face], features="pixels")
    np.testing.assert_array_equal(probe[0], IMAGES[7].ravel() / 255)


def test_dcv_scores_what_an_independent_computation_on_the_file_does(shared):
    path = shared / "data/mat/Yale_32x32.mat"
    X, y = (loadmat(path)[name].astype(float) for name in ("fea", "gnd"))
    y, is_train = y.ravel(), np.arange(165) % 11 < 3
    classes = np.unique(y)
    means = np.array([X[is_train & (y == label)].mean(axis=0) for label in classes])
    within = X[is_train] - means[np.searchsorted(classes, y[is_train])]
    null_projector = np.eye(1024) - np.linalg.pinv(within, rtol=1e-10) @ within
    distances = np.linalg.norm(
        (X[~is_train] @ null_projector)[:, None] - means @ null_projector, axis=2
    )
    split = Split(np.flatnonzero(is_train), np.flatnonzero(~is_train))
    trial = run_trial(
        load_dataset(path), Recipe(method="dcv", features="pixels", mirror=False, ridge=0), split
    )
    np.testing.assert_array_equal(trial.scores.argmax(axis=1), distances.argmin(axis=1))


def write_table(path, heading, format_row):
    rows = zip(NAMES, LABELS, (list(map(repr, row)) for row in VECTORS.tolist()), strict=True)
    path.write_text("\n".join([heading, *(format_row(*row) for row in rows)]))


HEADINGS = ",".join(map(str, range(24)))
WRITERS = {
    "a.npz": lambda path: np.savez(path, X=VECTORS, y=NAMES),
    "paths.npz": lambda path: np.savez(
        path, embeddings=VECTORS, paths=[f"{name}/{row}.jpg" for row, name in enumerate(NAMES)]
    ),
    "a.mat": lambda path: savemat(path, {"fea": VECTORS.T, "gnd": LABELS}),
    "a.npy": lambda path: (np.save(path, VECTORS), np.save(path.with_stem("a_target"), LABELS)),
    "numpy.csv": lambda path: np.savetxt(path, np.c_[VECTORS, LABELS], delimiter=","),
    "spaces.txt": lambda path: np.savetxt(path, np.c_[LABELS, VECTORS]),
    "pandas.csv": lambda path: write_table(
        path, f"{HEADINGS},label", lambda _, label, row: ",".join([*row, str(label)])
    ),
    "excel.csv": lambda path: write_table(
        path, "", lambda name, _, row: ";".join([name, *row]).replace(".", ",")
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_feature_matrix_is_read_exactly(tmp_path, name):
    WRITERS[name](tmp_path / name)
    dataset = load_dataset(tmp_path / name)
    assert dataset.describe() == "20 feature vectors of 4 people"
    np.testing.assert_array_equal(dataset.labels, LABELS - 1)
    np.testing.assert_array_equal(extract_features(dataset), VECTORS)


@pytest.mark.parametrize(
    ("line", "message"),
    [("bob,0.5", "line 2 lacks the last line's 3"), ("bob,nan,0.5", "line 2 has 'nan' in place")],
)
def test_a_faulty_line_of_a_matrix_is_named(tmp_path, line, message):
    (tmp_path / "a.csv").write_text(f"ann,0.1,0.2\n{line}\ncy,0.3,0.4\n")
    with pytest.raises(WorkbenchError, match=message):
        load_dataset(tmp_path / "a.csv")


@pytest.mark.parametrize("name", ["", "olivetti_faces.npy", "olivetti_faces_target.npy"])
def test_images_and_labels_in_two_npy_files_are_paired(tmp_path, name):
    np.save(tmp_path / "olivetti_faces.npy", IMAGES.astype(np.float32) / 255)
    np.save(tmp_path / "olivetti_faces_target.npy", LABELS)
    assert load_dataset(tmp_path / name).describe() == "20 images of 4 people"


def test_every_method_runs_on_a_feature_matrix():
    dataset = create_dataset(VECTORS, NAMES)
    for method in ("kdcv", "dcv", "kpca-lda", "ica", "kica", "eigenfaces", "fisherfaces"):
        assert (
            workbench.evaluate_recipe(dataset, method=method, train_per_person=3).data["accuracy"]
            > 0.6
        )


def test_what_needs_images_refuses_a_feature_matrix():
    dataset = create_dataset(VECTORS, NAMES)
    with pytest.raises(WorkbenchError, match="gabor features needs images, but Arrays holds"):
        extract_features(dataset, features="gabor")
    with pytest.raises(WorkbenchError, match="needs images"):
        workbench.Recognizer(dataset)
    with pytest.raises(WorkbenchError, match=r"labels must have one value per row .* 19 values"):
        create_dataset(VECTORS, NAMES[1:])
