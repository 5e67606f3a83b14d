"""Open-set targets. No stranger here is in the background, which is the sample database."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest
from workbench.recognition.open_set.verifier import fit_verifier_to_vectors

from testkit import open_set
from workbench import Recipe, Recognizer, WorkbenchError
from workbench.datasets.sample import load_sample_images
from workbench.features.embedding import EMBEDDING_MODEL_VARIABLE, EmbeddingExtractor
from workbench.methods.registry import METHODS
from workbench.recognition.open_set import similarity as similarity_module
from workbench.recognition.open_set.similarity import (
    SimilarityModel,
    create_gabor_model,
    get_similarity_model,
    measure_impostors,
)
from workbench.recognition.resolution import get_dataset_similarity_model, resolve_recipe
from workbench.utils.arrays import normalize_rows


def create_vectors(labels, seed, common_length=0.3, noise=0.6):
    """Return synthetic embeddings; `common_length` scales the component that all of them share."""
    rng = np.random.default_rng(seed)
    identities = normalize_rows(rng.normal(size=(labels.max() + 1, 128)))
    variations = noise * normalize_rows(rng.normal(size=(len(labels), 128)))
    return normalize_rows(identities[labels] + variations + common_length / np.sqrt(128))


def create_similarity(common_length=0.3):
    labels = np.arange(160) // 4
    statistics, _ = measure_impostors(create_vectors(labels, 99, common_length), labels)
    return SimilarityModel(None, statistics)


def fit_vectors(similarity, vectors, labels, groups=None, is_burst=False):
    groups = np.arange(len(labels)) if groups is None else groups
    return fit_verifier_to_vectors(
        similarity, vectors, labels, groups, np.full(len(labels), is_burst), 0.01
    )


def measure_verifier(similarity, vectors, labels, groups, person_count, image_count):
    identify_rows = partial(open_set.identify_with_verifier, similarity, vectors, labels, groups)
    repeats = max(8, 100 // person_count)
    return open_set.measure_open_set(
        identify_rows, labels, groups, person_count, image_count, repeats
    )


def get_names(recognizer, faces, cache):
    return [
        recognizer.identify_face(s, None, ()).name for s in recognizer.score_faces(faces, cache)
    ]


@pytest.mark.parametrize("common_length", [0, 1, 3])
@pytest.mark.parametrize("person_count", [1, 5, 100])
def test_the_rate_holds_whatever_the_scale_of_the_network(common_length, person_count):
    labels = np.arange(3000) // 5
    vectors, similarity = create_vectors(labels, 0, common_length), create_similarity(common_length)
    genuine, strangers = measure_verifier(
        similarity, vectors, labels, np.arange(3000), person_count, 1
    )
    assert genuine > 98
    assert 0.05 < strangers < 1.5  # Synthetic impostors are Gaussian, so about 1% is the aim.


def test_many_images_do_not_raise_a_person_s_impostor_scores():
    labels = np.r_[np.arange(500) // 10, np.arange(50, 600)]
    vectors = create_vectors(labels, 0, common_length=3)
    verifier = fit_vectors(create_similarity(3), vectors[:550], labels[:550])
    many, one = verifier.gallery.compute_similarities(vectors[550:]).reshape(-1, 2, 50).mean((0, 2))
    assert abs(many - one) < 0.3 * verifier.score_scale < verifier.gallery.offsets[0]


def test_a_burst_raises_the_threshold_and_copies_do_not():
    labels, similarity = np.zeros(6, int), create_similarity()
    frames = create_vectors(labels, 0, noise=0.2)
    burst, copies = (
        fit_vectors(similarity, frames, labels, labels, flag) for flag in (True, False)
    )
    assert copies.thresholds[0] == copies.threshold
    assert burst.thresholds[0] > copies.threshold + 2 * copies.score_scale


def test_one_person_under_two_names_leaves_the_threshold_alone():
    labels, similarity = np.arange(120) // 10, create_similarity()
    vectors = create_vectors(np.minimum(labels, 10), 0)
    expected = fit_vectors(similarity, create_vectors(labels, 0), labels).threshold
    assert fit_vectors(similarity, vectors, labels).threshold == pytest.approx(expected, abs=0.03)


def test_the_shape_of_all_lfw_needs_memory_linear_in_its_images():
    labels = np.sort(np.r_[np.arange(5749), np.arange(7484) // 5])
    vectors = create_vectors(np.r_[labels, np.arange(200)], 0, noise=0.4).astype(np.float32)
    verifier = fit_vectors(create_similarity(), vectors[: len(labels)], labels)
    scores = verifier.score_vectors(vectors[len(labels) :])
    assert np.array_equal(scores.argmax(axis=1), np.arange(200))
    assert scores.max(axis=1).min() > verifier.threshold
    assert sum(array.nbytes for array in verifier.to_state()[1].values()) < 4 * 2**20


@pytest.mark.parametrize(("person_count", "image_count"), [(1, 1), (5, 1), (5, 5), (10, 3)])
def test_gabor_refuses_sample_people_outside_its_background(
    sample, feature_cache, person_count, image_count
):
    similarity = create_gabor_model(load_sample_images()[:20], sample.alignment)
    vectors, labels = similarity.embed_faces(sample.faces[200:], feature_cache), sample.labels[200:]
    genuine, strangers = measure_verifier(
        similarity, vectors, labels, np.arange(200), person_count, image_count
    )
    assert genuine > (25 if image_count == 1 else 55)
    assert strangers <= 1


@pytest.mark.parametrize("uses_network", [True, False])
@pytest.mark.parametrize("name", ["lfw", "gt", "yale", "yaleb"])
def test_at_most_one_stranger_in_a_hundred_is_named(
    database, feature_cache, request, monkeypatch, name, uses_network
):
    if name == "lfw":
        dataset = request.getfixturevalue("lfw")
    else:
        dataset = open_set.select_held_out_half(database(name))
    if not uses_network:
        monkeypatch.setenv(EMBEDDING_MODEL_VARIABLE, "")
    similarity = get_dataset_similarity_model(dataset, feature_cache)
    assert similarity.uses_embedding == uses_network
    arrays = similarity.embed_faces(dataset.faces, feature_cache), dataset.labels, dataset.groups
    for person_count in (1, 2, 5, 20)[: 4 if name == "lfw" else 3]:
        for image_count in (1, 3, 8):
            genuine, strangers = measure_verifier(similarity, *arrays, person_count, image_count)
            assert strangers <= 1, (person_count, image_count)
            assert genuine > (50 if uses_network else 0), (person_count, image_count)


@pytest.mark.parametrize("person_count", [1, 5, 20, 79])
def test_the_same_calibration_holds_for_dlib(shared, person_count):
    similarity, vectors, labels = open_set.load_dlib_vectors(
        shared / "data" / "dlib-embeddings.npz"
    )
    for image_count in (1, 8):
        rates = measure_verifier(
            similarity, vectors, labels, np.arange(len(labels)), person_count, image_count
        )
        assert rates[0] > (60 if person_count <= 5 else 10)
        assert rates[1] <= 1


@pytest.mark.parametrize(("image_count", "expected"), [(1, 92), (5, 97)])
def test_the_default_names_people_in_news_photos(lfw, feature_cache, image_count, expected):
    identify_rows = partial(open_set.identify_with_recognizer, lfw, feature_cache)
    rates = open_set.measure_open_set(identify_rows, lfw.labels, lfw.groups, 20, image_count, 10)
    assert rates[0] >= expected
    assert rates[1] <= 1


@pytest.fixture
def five_people(database):
    """Georgia Tech's first five people: photos 1 to 8 to enrol, and 10 to 15 as probes."""
    dataset = database("gt")
    return tuple(
        dataset.select_rows(r for r in range(75) if r % 15 in part)
        for part in (range(8), range(9, 15))
    )


def test_a_misfiled_photo_harms_nobody(five_people, database, feature_cache):
    enrolled, probes = five_people
    misfiled = enrolled.add_faces([database("gt").faces[15 + 8]], ["s01"])
    clean, faulty = (Recognizer(each, cache=feature_cache) for each in (enrolled, misfiled))
    assert get_names(faulty, probes.faces, feature_cache) == list(probes.names)
    assert faulty.verifier.gallery.prototypes == pytest.approx(clean.verifier.gallery.prototypes)


@pytest.mark.parametrize("method", METHODS)
def test_one_person_with_many_photos_harms_nobody(five_people, database, feature_cache, method):
    enrolled, probes = database("gt").select_rows([*range(15), 15, 30, 45, 60]), five_people[1]
    recognizer = Recognizer(enrolled, Recipe(method=method), cache=feature_cache)
    assert get_names(recognizer, probes.faces[6:], feature_cache) == list(probes.names[6:])


def draw_mask(face):
    pixels = face.crop.copy()
    cv2.fillConvexPoly(
        pixels, np.array([(20, 74), (92, 74), (86, 112), (56, 126), (26, 112)]), (150, 200, 235)
    )
    return replace(face, pixels=pixels)


@pytest.mark.parametrize("fixture", ["network", "no_network"])
@pytest.mark.parametrize("first_row", [0, 8], ids=["also masked", "only masked"])
def test_strangers_in_an_enrolled_person_s_mask_are_unknown(
    five_people, database, feature_cache, request, fixture, first_row
):
    request.getfixturevalue(fixture)
    enrolled = five_people[0]
    enrolled = enrolled.add_faces([draw_mask(face) for face in enrolled.faces[:4]], ["s01"] * 4)
    enrolled = enrolled.remove_rows(range(first_row))
    strangers = [draw_mask(face) for face in database("gt").faces[75::15]]
    assert (
        get_names(Recognizer(enrolled, cache=feature_cache), strangers, feature_cache)
        == [None] * 15
    )


def test_a_network_that_confuses_people_is_refused(small_dataset, network, monkeypatch, tmp_path):
    def average_pixels(_, faces):
        return normalize_rows(
            np.array([face.portrait[::7, ::12, 0].ravel() - 100.0 for face in faces])
        )

    monkeypatch.setenv("FACE_WORKBENCH_CACHE", str(tmp_path))
    monkeypatch.setattr(EmbeddingExtractor, "extract", average_pixels)
    with pytest.raises(WorkbenchError, match="cannot tell the sample database's people apart"):
        resolve_recipe(Recipe(features="deep"), small_dataset)


def test_a_network_is_checked_once_and_only_three_numbers_are_cached(
    network, feature_cache, monkeypatch, tmp_path
):
    monkeypatch.setenv("FACE_WORKBENCH_CACHE", str(tmp_path))
    expected = get_similarity_model(feature_cache).statistics
    (path,) = (path for path in tmp_path.rglob("*") if path.is_file())
    assert path.read_text().count(",") == 2
    monkeypatch.setattr(similarity_module, "_summaries", {})
    monkeypatch.setattr(EmbeddingExtractor, "extract", lambda *_: pytest.fail("It ran again."))
    assert get_similarity_model().statistics == expected
