"""The open-set rule: its mathematics, and its rates on people who are not in the background."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

from scripts.sface_background import align_central_face
from testkit import open_set
from workbench import Recipe, Recognizer, WorkbenchError
from workbench.datasets.sample import load_sample_images
from workbench.features.embedding import (
    EMBEDDING_MODEL_VARIABLE,
    EmbeddingExtractor,
    create_input_image,
    load_embedding_extractor,
)
from workbench.methods.registry import METHODS
from workbench.recognition.open_set import background
from workbench.recognition.open_set.decision import TEMPERATURE, OpenSetVerifier
from workbench.recognition.open_set.similarity import (
    SimilarityModel,
    create_gabor_model,
    get_similarity_model,
)
from workbench.recognition.resolution import get_dataset_similarity_model, resolve_recipe
from workbench.utils.arrays import normalize_rows

SFACE_SCALE = SimilarityModel(None, background.load_sface_background())


def create_vectors(count, seed):
    return normalize_rows(np.random.default_rng(seed).normal(size=(count, 128)))


def measure_verifier(similarity, vectors, labels, groups, person_count, image_count, bursts=False):
    score_rows = partial(open_set.score_with_verifier, similarity, vectors, labels, groups)
    repeats = max(8, 200 // person_count)
    return open_set.compute_named_rates(
        open_set.score_enrollments(
            score_rows, labels, groups, person_count, image_count, repeats, bursts
        )
    )


def get_names(recognizer, faces, cache):
    return [
        recognizer.identify_face(s, None, ()).name for s in recognizer.score_faces(faces, cache)
    ]


@given(st.integers(0, 2**16), st.lists(st.integers(0, 3), min_size=1, max_size=12))
def test_scores_follow_the_documented_formula(seed, people):
    labels = np.unique(people, return_inverse=True)[1]
    probe, *enrolled = vectors = create_vectors(len(labels) + 1, seed)
    centroids = SFACE_SCALE.background.centroids
    cohorts = [np.mean(sorted(centroids @ vector)[-8:]) for vector in vectors]
    scores = np.array(enrolled) @ probe - (cohorts[0] + np.array(cohorts[1:])) / 2
    temperature = TEMPERATURE * SFACE_SCALE.deviation
    expected = [
        temperature * logsumexp(scores[labels == person] / temperature, b=1 / count)
        for person, count in enumerate(np.bincount(labels))
    ]
    verifier = OpenSetVerifier(SFACE_SCALE, vectors[1:], labels, np.arange(len(labels)))
    assert verifier.score_vectors(probe[None])[0] == pytest.approx(expected, abs=1e-5)


def test_copies_of_an_image_change_no_score():
    vectors, probes, rows = create_vectors(3, 0), create_vectors(5, 1), np.array([0, 1, 2, 1, 1])
    single = OpenSetVerifier(SFACE_SCALE, vectors, np.array([0, 0, 1]), np.arange(3))
    copied = OpenSetVerifier(SFACE_SCALE, vectors[rows], single.labels[rows], rows)
    assert copied.score_vectors(probes) == pytest.approx(single.score_vectors(probes))
    assert np.isnan(copied.score_enrolled_images(np.arange(5))[0]).tolist() == [0, 0, 1, 0, 0]


def test_an_enrolled_image_passes_however_unlike_the_others_it_is():
    vectors = create_vectors(500, 0)
    verifier = OpenSetVerifier(SFACE_SCALE, vectors, np.zeros(500, int), np.arange(500))
    assert verifier.score_vectors(vectors).min() > verifier.threshold


@pytest.mark.parametrize("name", ["nuaa/live", "video"])
def test_one_clip_names_other_days_and_no_stranger_at_that_camera(shared, feature_cache, name):
    dataset, similarity = open_set.load_clip_frames(shared / "data" / name, 6), SFACE_SCALE
    vectors = get_similarity_model().embed_faces(dataset.faces, feature_cache)
    one_frame, burst = (
        measure_verifier(similarity, vectors, dataset.labels, dataset.groups, 3, count, True)
        for count in (1, 5)
    )
    assert burst[0] >= one_frame[0] >= 95
    assert max(one_frame[1], burst[1]) <= 1


@pytest.mark.parametrize("is_sface", [True, False])
def test_infants_are_not_taken_for_one_another(shared, second_network, monkeypatch, is_sface):
    """They are in SFace's background, so for SFace the benchmarks are the stricter check."""
    monkeypatch.setenv(EMBEDDING_MODEL_VARIABLE, "" if is_sface else str(second_network))
    records = open_set.read_fairface_labels(shared / "data")
    paths = [shared / "data" / record["file"] for record in records if record["age"] == "0-2"]
    similarity = get_similarity_model()
    vectors = similarity.embed_faces(list(filter(None, map(align_central_face, paths))))
    rows = np.arange(len(vectors))
    assert measure_verifier(similarity, vectors, rows, rows, 3, 1)[1] <= 1
    assert np.mean(vectors @ vectors.T > open_set.PEER_THRESHOLD) > 0.1


@pytest.mark.parametrize("is_sface", [True, False])
def test_dim_noisy_faces_are_not_taken_for_one_another(
    database, second_network, monkeypatch, is_sface
):
    monkeypatch.setenv(EMBEDDING_MODEL_VARIABLE, "" if is_sface else str(second_network))
    dataset, rng = database("gt").select_rows(range(0, 300, 5)), np.random.default_rng(0)

    def dim_face(face):
        pixels = face.crop * (45 / face.portrait.mean()) + rng.normal(0, 9, face.crop.shape)
        return replace(face, pixels=pixels.clip(0, 255).astype(np.uint8))

    similarity = get_similarity_model()
    vectors = similarity.embed_faces(list(map(dim_face, dataset.faces)))
    assert measure_verifier(similarity, vectors, dataset.labels, dataset.groups, 2, 1)[1] <= 1


def test_the_network_sees_black_outside_the_picture(shared, sample):
    tight_face = align_central_face(shared / "data" / "fairface" / "3.jpg")
    for face in (tight_face, replace(sample.faces[0], pixels=sample.faces[0].crop | 64)):
        assert (create_input_image(face).max(axis=2) == 0).mean() > 0.03


def test_a_network_that_takes_bgr_gives_the_same_embedding(database, second_network):
    extractor, image = load_embedding_extractor(second_network), database("gt").faces[0].crop[:112]
    assert extractor.embed_image(image[..., ::-1]) == pytest.approx(extractor.embed_image(image))


@pytest.mark.parametrize(("person_count", "image_count"), [(1, 1), (5, 1), (5, 5), (10, 3)])
def test_gabor_refuses_sample_people_outside_its_background(
    sample, feature_cache, person_count, image_count
):
    similarity = create_gabor_model(load_sample_images()[:20], sample.alignment)
    vectors, labels = similarity.embed_faces(sample.faces[200:], feature_cache), sample.labels[200:]
    genuine, strangers = measure_verifier(
        similarity, vectors, labels, np.arange(200), person_count, image_count
    )
    assert genuine > (35 if image_count == 1 else 65)
    assert strangers <= 1


@pytest.mark.parametrize("uses_network", [True, False])
@pytest.mark.parametrize("name", ["lfw", "gt", "yale", "yaleb"])
def test_at_most_one_stranger_in_a_hundred_is_named(
    database, feature_cache, request, name, uses_network
):
    if name == "lfw":
        dataset = request.getfixturevalue("lfw")
    else:
        dataset = open_set.select_held_out_half(database(name))
    if not uses_network:
        request.getfixturevalue("no_network")
    similarity = get_dataset_similarity_model(dataset)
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
        assert rates[0] > 0
        assert rates[1] <= 1


@pytest.mark.parametrize(("image_count", "expected"), [(1, 96), (5, 98.5)])
def test_the_default_names_people_in_news_photos(lfw, feature_cache, image_count, expected):
    score_rows = partial(open_set.score_with_recognizer, lfw, feature_cache)
    genuine, strangers = open_set.compute_named_rates(
        open_set.score_enrollments(score_rows, lfw.labels, lfw.groups, 20, image_count, 10)
    )
    assert genuine >= expected
    assert strangers <= 0.3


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
    recognizer = Recognizer(misfiled, cache=feature_cache)
    assert get_names(recognizer, probes.faces, feature_cache) == list(probes.names)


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


def test_a_network_that_confuses_people_is_refused(
    small_dataset, second_network, monkeypatch, tmp_path
):
    def average_pixels(_, faces):
        return normalize_rows(
            np.array([face.portrait[::7, ::12, 0].ravel() - 100.0 for face in faces])
        )

    monkeypatch.setenv("FACE_WORKBENCH_CACHE", str(tmp_path))
    monkeypatch.setenv(EMBEDDING_MODEL_VARIABLE, str(second_network))
    monkeypatch.setattr(EmbeddingExtractor, "extract", average_pixels)
    with pytest.raises(WorkbenchError, match="cannot tell the sample database's people apart"):
        resolve_recipe(Recipe(features="deep"), small_dataset)


def test_another_network_is_measured_once(second_network, monkeypatch):
    monkeypatch.setenv(EMBEDDING_MODEL_VARIABLE, str(second_network))
    expected = get_similarity_model().compute_threshold()
    monkeypatch.setattr(background, "_measurements", {})
    monkeypatch.setattr(EmbeddingExtractor, "extract", lambda *_: pytest.fail("It ran again."))
    assert get_similarity_model().compute_threshold() == expected
