import dataclasses
import io
import pickle
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.dummy import DummyClassifier

from testkit.images import create_photo, get_sample_image, write_people
from workbench import (
    Recipe,
    Recognizer,
    WorkbenchError,
    create_dataset,
    load_dataset,
    register_method,
)
from workbench.datasets import images
from workbench.datasets.splits import SplitProtocol
from workbench.features.cache import FeatureCache
from workbench.methods.registry import METHODS
from workbench.recognition.recognizer import MatchScores
from workbench.recognition.resolution import resolve_recipe
from workbench.recognition.training import memory
from workbench.recognition.trial import count_named, run_trial


def get_names(recognizer, image):
    return [found.name for found in recognizer.identify(image)]


@pytest.fixture
def recognizer(small_dataset, feature_cache):
    return Recognizer(small_dataset, cache=feature_cache)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("features", ["gabor", "deep", "fused"])
def test_every_method_names_its_people_and_no_stranger(database, feature_cache, method, features):
    dataset = database("gt")
    enrolled = dataset.select_rows(row for row in range(75) if row % 15 < 4)
    recipe = Recipe(method=method, features=features)
    recognizer = Recognizer(enrolled, recipe, cache=feature_cache)
    probes = dataset.faces[14::15]
    scores = recognizer.score_faces(probes, feature_cache)
    names = [recognizer.identify_face(each, None, ()).name for each in scores]
    assert names[5:] == [None] * 15
    ranked = recognizer.model.score_faces(probes[:5], feature_cache).argmax(axis=1)
    assert names[:5] == [name if ranked[i] == i else None for i, name in enumerate(enrolled.people)]
    assert names[:5].count(None) <= (features == "gabor")


@pytest.mark.parametrize("features", ["gabor", "pixels"])
def test_a_method_that_learned_crops_ranks_detected_faces(sample, shared, no_network, features):
    dataset = sample.select_rows(row for row in range(150) if row % 10 < 5)
    recognizer = Recognizer(dataset, Recipe(features=features))
    found = [recognizer.identify(create_photo(get_sample_image(p, 7)))[0] for p in range(15)]
    unaligned = recognizer.model.score_faces([each.face for each in found]).argmax(axis=1)
    correct_count = sum(each.matches[0][0] == f"s{p + 1}" for p, each in enumerate(found))
    assert correct_count >= max(13, np.sum(unaligned == np.arange(15)))


def test_a_random_classifier_names_few_faces(sample, network, feature_cache, request):
    request.addfinalizer(lambda: METHODS.pop("random"))
    register_method("random", lambda: DummyClassifier(strategy="stratified"))
    dataset = sample.select_rows(row for row in range(200) if row % 10 < 3)
    probes, counts = sample.select_rows(range(9, 200, 10)), {}
    for method in ("kdcv", "random"):
        recognizer = Recognizer(dataset, Recipe(method=method), cache=feature_cache)
        all_scores = recognizer.score_faces(probes.faces, feature_cache)
        counts[method] = sum(bool(recognizer.identify_face(s, None, ()).name) for s in all_scores)
    assert counts["random"] <= len(probes) / 4 < 0.9 * len(probes) <= counts["kdcv"]


def test_identify_agrees_with_the_test_results(sample, network, feature_cache):
    dataset, recipe = sample.select_rows(range(100)), Recipe(method="ica", features="pixels")
    (split,) = SplitProtocol("first", 1).create_splits(dataset)
    trial = run_trial(dataset, recipe, split, feature_cache)
    recognizer = Recognizer(dataset.select_rows(split.train), recipe, cache=feature_cache)
    names = [get_names(recognizer, dataset.faces[row].portrait)[0] for row in split.test]
    is_named = np.array(names) == np.array(dataset.names)[split.test]
    assert not trial.is_correct.all()
    assert not (is_named & ~trial.is_correct).any()
    assert count_named(trial, feature_cache) == is_named.sum() > 40


def test_a_name_goes_to_one_face_of_a_photo(recognizer, network):
    found = recognizer.identify(create_photo(get_sample_image(2, 3), get_sample_image(2, 6)))
    worse, better = sorted(found, key=lambda each: each.score)
    assert (better.name, worse.name, worse.suggestion) == ("s3", None, "s3")


def test_a_tiny_face_is_neither_named_nor_enrolled(recognizer, network):
    photo = create_photo(get_sample_image(2, 3)).reduce(9)
    (found,) = recognizer.identify(photo)
    assert (found.is_too_small, found.name, found.suggestion) == (True, None, None)
    with pytest.raises(WorkbenchError, match="too small"):
        recognizer.with_person("Dana", photo)


def test_crops_in_color_use_the_network(database, small_dataset):
    photos = database("gt").select_rows(range(30))
    crops = create_dataset([face.portrait for face in photos.faces], photos.names)
    assert crops.alignment.is_precropped
    assert resolve_recipe(Recipe(), crops).features == "fused"
    assert resolve_recipe(Recipe(), small_dataset).features == "gabor"


def test_a_model_of_crops_names_each_face_in_a_photo(recognizer, network):
    found = recognizer.identify(create_photo(get_sample_image(2, 3), get_sample_image(4, 1)))
    assert [each.name for each in found] == ["s3", "s5"]
    left, top, width, height = found[0].box
    assert 50 < left < left + width < 260
    assert 100 < top < top + height < 350


def test_photos_are_recognized_with_no_network_at_all(photo_directory, offline):
    recognizer = Recognizer(photo_directory)
    (found,) = recognizer.identify(photo_directory / "Bob" / "0.png")
    assert (found.name, recognizer.recipe.features) == ("Bob", "gabor")
    assert np.array_equal(found.face.crop, recognizer.dataset.faces[3].crop)
    assert "HF_HUB_OFFLINE" in " ".join(recognizer.notices)


def test_an_enrolled_image_is_never_a_stranger(sample, no_network):
    recognizer = Recognizer(sample.select_rows(range(10)))
    assert [get_names(recognizer, get_sample_image(0, i)) for i in range(10)] == [["s1"]] * 10


def test_one_image_each_trains_and_identical_images_do_not(tmp_path):
    recognizer = Recognizer(write_people(tmp_path / "a", {"Ann": 0, "Bob": 1}, 1))
    assert get_names(recognizer, get_sample_image(1)) == ["Bob"]
    people = {"Ann": 0, "Bob": 0}
    identical = write_people(tmp_path / "b", people, create_image=lambda *_: get_sample_image(0))
    with pytest.raises(WorkbenchError, match="identical"):
        Recognizer(identical)


def test_the_method_s_best_person_is_the_only_candidate(recognizer):
    vectors = st.lists(st.floats(-1, 1), min_size=6, max_size=6).map(np.array)

    @given(vectors, vectors)
    def check_identification(ranking, scores):
        found = recognizer.identify_face(MatchScores(ranking, scores), None, ())
        person, score = recognizer.people[ranking.argmax()], scores[ranking.argmax()]
        assert found.matches[0] == (person, found.score)
        assert all(scores[recognizer.people.index(name)] == each for name, each in found.matches)
        assert found.name == (person if score > recognizer.threshold else None)
        is_close = recognizer.verifier.suggestion_threshold < score <= recognizer.threshold
        assert found.suggestion == (person if is_close else None)

    check_identification()


def test_a_stricter_rate_raises_the_threshold_as_training_would(recognizer, feature_cache):
    rates = (0.2, 0.05, 0.01, 0.001)
    thresholds = [recognizer.with_false_accept(rate).threshold for rate in rates]
    assert thresholds == sorted(set(thresholds))
    trained = Recognizer(recognizer.dataset, Recipe(false_accept=0.001), cache=feature_cache)
    assert trained.threshold == thresholds[-1]


def test_a_recognizer_is_immutable_and_picklable(recognizer):
    with pytest.raises(dataclasses.FrozenInstanceError):
        recognizer.people = ()
    restored, image = pickle.loads(pickle.dumps(recognizer)), get_sample_image(20)
    assert restored.identify(image)[0].matches == recognizer.identify(image)[0].matches


def test_every_form_of_an_image_gives_the_same_name(recognizer, tmp_path):
    image = get_sample_image(1, 2)
    image.save(path := tmp_path / "probe.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    image.rotate(90, expand=True).save(rotated := io.BytesIO(), "PNG", exif=exif)
    pixels = np.asarray(image)
    forms = (
        path,
        str(path),
        path.read_bytes(),
        Image.open(rotated),
        pixels / 250,
        pixels / 128 - 1,
    )
    assert [get_names(recognizer, form) for form in forms] == [["s2"]] * len(forms)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: Recognizer(None), "dataset must be a path"),
        (lambda r: Recognizer(r.dataset, "kdcv"), "recipe must be a Recipe"),
        (lambda _: Recognizer.load("missing.fwm"), "Cannot open the model missing.fwm"),
        (lambda _: Recognizer.load(None), "path must be a path"),
        (lambda _: Recognizer.load("."), "Cannot open the model"),
        (lambda _: Recipe.load("missing.json"), "recipe path.*missing.json"),
        (lambda _: load_dataset(5), "path must be a path"),
        (lambda _: load_dataset(finder=None), "finder must be"),
        (lambda r: r.save(None), "path must be a path"),
        (lambda r: r.identify(None), "must be a path, bytes"),
        (lambda r: r.identify("."), "is a directory"),
        (lambda r: r.with_person(None, []), "name must be a string"),
        (lambda r: r.with_person("Dana", None), "pictures must hold"),
        (lambda r: r.with_person("Dana", []), "pictures holds no image"),
        (lambda r: r.with_person("Dana", ["missing.png"]), "pictures: .*missing.png"),
        (lambda r: r.with_person("Dana", np.full((112, 92), 200, np.uint8)), "No usable face"),
        (lambda r: r.renamed("s1", 2), "new must be a string"),
        (lambda r: r.without("Nobody"), "no person named 'Nobody'"),
    ],
)
def test_a_bad_argument_is_named(recognizer, call, message):
    with pytest.raises(WorkbenchError, match=message):
        call(recognizer)


def test_with_person_takes_one_path_a_directory_or_a_stack(dataset_directory, tmp_path):
    recognizer = Recognizer(dataset_directory)
    directory = write_people(tmp_path, {"dana": 3}, 2) / "dana"
    stack = np.array([get_sample_image(3, index) for index in range(3)])
    for pictures, count in ((directory / "0.png", 1), (str(directory), 2), (stack, 3)):
        assert recognizer.with_person("Dana", pictures).dataset.people["Dana"] == count


def test_with_person_warns_of_skipped_and_misfiled_images(dataset_directory):
    pictures = [get_sample_image(1, 7), np.full((300, 300), 200, np.uint8)]
    with pytest.warns(UserWarning) as records:
        updated = Recognizer(dataset_directory).with_person("Ann", pictures)
    assert [str(record.message) for record in records] == [
        "Skipped image 2: no face was found.",
        "1 image added to Ann looks like Bob.",
    ]
    assert updated.dataset.people["Ann"] == 5


def test_a_decomposed_name_is_the_same_person(dataset_directory):
    decomposed = unicodedata.normalize("NFD", "Zoë")
    recognizer = Recognizer(dataset_directory).with_person(decomposed, get_sample_image(3))
    assert recognizer.people[-1] == "Zoë"
    assert recognizer.without(decomposed).people == recognizer.without("Zoë").people


@pytest.mark.parametrize("fixture", ["network", "no_network"])
def test_adding_a_person_extracts_only_the_new_faces(
    dataset_directory, tmp_path, sample, monkeypatch, request, fixture
):
    request.getfixturevalue(fixture)
    Recognizer(dataset_directory).save(tmp_path / "m.fwm")
    recognizer, digests, put_features = (
        Recognizer.load(tmp_path / "m.fwm"),
        set(),
        FeatureCache.put_features,
    )

    def record_misses(cache, extractor, faces, values):
        if len(faces) < len(recognizer.dataset):  # The stored features are put all at once.
            digests.update(face.digest for face in faces)
        put_features(cache, extractor, faces, values)

    monkeypatch.setattr(FeatureCache, "put_features", record_misses)
    updated = recognizer.with_faces("Dana", sample.faces[30:34])
    assert digests == {face.digest for face in sample.faces[30:34]}
    assert get_names(updated, get_sample_image(3, 1)) == ["Dana"]


def test_an_oversized_job_is_refused_before_an_image_is_read(dataset_directory, monkeypatch):
    monkeypatch.setattr(memory, "MAX_BYTES", 2**16)
    monkeypatch.setattr(images, "decode_image", lambda *_: pytest.fail("An image was decoded."))
    with pytest.raises(WorkbenchError, match="memory"):
        Recognizer(dataset_directory)


def test_without_a_network_only_unnamed_crops_go_to_the_detector(
    small_dataset, no_network, monkeypatch
):
    recognizer = Recognizer(small_dataset)
    assert recognizer.identify(np.full((112, 92), 150, np.uint8)) == []
    monkeypatch.delattr("workbench.detection.aligner.FaceAligner.detect_faces")
    (face,) = recognizer.identify(np.fliplr(small_dataset.faces[12].portrait))
    assert (face.name, face.box) == ("s2", (0, 0, 92, 112))
