"""Importing directories as people bring them."""

import os
import shutil
import sys

import numpy as np
import pytest

from testkit.images import create_photo, get_sample_image, write_people
from workbench import Recognizer, WorkbenchError, load_dataset
from workbench.datasets import images
from workbench.datasets.export import write_person_directories
from workbench.datasets.loading import load_person_faces
from workbench.datasets.splits import SplitProtocol, get_protocol_presets
from workbench.detection import cache as detection_cache
from workbench.detection.aligner import AlignmentConfig, FaceAligner
from workbench.detection.detectors import get_detector
from workbench.detection.face import Face
from workbench.recognition.loading import SimilarityComparator, import_dataset
from workbench.utils import progress

PEOPLE = {"Ann": 4, "Bob": 4, "Cy": 4}


def create_single_photo(person, index):
    return create_photo(get_sample_image(person, index))


def get_reasons(dataset):
    return {each.path.rpartition("/")[2]: each.reason for each in dataset.skipped}


def correlate_faces(first, second):
    return np.corrcoef(first.portrait.ravel(), second.portrait.ravel())[0, 1]


def test_the_sample_needs_no_detector(monkeypatch):
    monkeypatch.setattr(FaceAligner, "detector", None)
    monkeypatch.setattr("workbench.datasets.loading.estimate_alignment", None)
    dataset = import_dataset()
    assert (dataset.describe(), dataset.is_sample) == ("400 images of 40 people", True)


def test_system_files_are_ignored(dataset_directory):
    for name in (".DS_Store", "Ann/._1.jpg", "Ann/Thumbs.db", "README", "__MACOSX/Ann/._0.png"):
        (dataset_directory / name).parent.mkdir(parents=True, exist_ok=True)
        (dataset_directory / name).write_text("not an image")
    (dataset_directory / "Nobody").mkdir()
    dataset = import_dataset(dataset_directory)
    assert (dataset.people, dataset.skipped) == (PEOPLE, ())


def test_names_file_names_and_metadata_survive_saving(source, tmp_path):
    files = ["Zoe\u0308/é.png", "Zoë/no suffix", "顔/1.png", "顔/webp.jpg", "Mary Ann/A B.JPG"]
    files = [f"{('train', 'test')[index % 2]}/{name}" for index, name in enumerate(files)]
    for index, kind in enumerate(["PNG", "GIF", "PNG", "WEBP", "JPEG"]):
        (source.root / files[index]).parent.mkdir(parents=True, exist_ok=True)
        get_sample_image(index // 2, index).save(source.root / files[index], kind)
    Recognizer(source.root).save(tmp_path / "ë.fwm")
    dataset = load_dataset(tmp_path / "ë.fwm")
    assert dataset.people == {"Mary Ann": 1, "Zoë": 2, "顔": 2}
    assert dataset.metadata_counts == {"partition": {"train": 3, "test": 2}}
    assert {face.source for face in dataset.faces} == set(files)


@pytest.mark.skipif(sys.platform != "linux", reason="other file systems reject such names")
def test_bytes_that_are_not_utf8_matter_only_in_a_persons_name(dataset_directory):
    (dataset_directory / "Ann/0.png").rename(dataset_directory / os.fsdecode(b"Ann/\xe9.png"))
    assert "Ann/\\xe9.png" in [face.source for face in import_dataset(dataset_directory).faces]
    (dataset_directory / "Cy").rename(dataset_directory / os.fsdecode(b"Zo\xeb"))
    with pytest.raises(WorkbenchError, match=r"'Zo\\xeb' .* is not UTF-8"):
        import_dataset(dataset_directory)


def test_a_link_never_renames_or_repeats_a_person(dataset_directory, tmp_path):
    (dataset_directory / "A-latest").symlink_to("Cy")
    (dataset_directory / "Ann/loop").symlink_to(tmp_path)
    (dataset_directory / "Bob/best.png").symlink_to("0.png")
    (dataset_directory / "Di").symlink_to(write_people(tmp_path / "elsewhere", {"x": 3}) / "x")
    dataset = import_dataset(dataset_directory)
    assert dataset.people == PEOPLE | {"Di": 4}
    assert get_reasons(dataset).keys() == {"A-latest", "loop", "best.png"}


def test_bad_files_are_listed_and_the_others_load(source):
    root = write_people(source.root, {"Ann": 0, "Bob": 1}, 2, create_single_photo)
    (root / "Ann/empty.jpg").touch()
    (root / "Ann/truncated.png").write_bytes((root / "Ann/0.png").read_bytes()[:900])
    create_photo().save(root / "Bob/wall.png")
    dataset = source.load()
    assert dataset.people == {"Ann": 2, "Bob": 2}
    reasons = get_reasons(dataset)
    assert "empty" in reasons["empty.jpg"]
    assert "truncated" in reasons["truncated.png"]
    assert "no face" in reasons["wall.png"]


def test_formats_and_pages_that_are_not_read_are_listed_by_name(dataset_directory):
    (dataset_directory / "Ann/a.jxl").write_bytes(b"\xff\x0a\0\0")
    (dataset_directory / "Ann/b.jpg").write_bytes(b"\xff\x0a\0\0")
    get_sample_image(0, 5).save(dataset_directory / "Ann/c.NEF", "TIFF")
    get_sample_image(0, 6).save(
        dataset_directory / "Ann/d.tif", append_images=[get_sample_image(0)]
    )
    dataset = import_dataset(dataset_directory)
    expected = {"a.jxl": "JPEG XL", "b.jpg": "JPEG XL", "c.NEF": "RAW", "d.tif": "TIFF of 2 pages"}
    assert all(text in get_reasons(dataset)[name] for name, text in expected.items())
    assert dataset.people == PEOPLE | {"Ann": 5}


@pytest.mark.parametrize("position", [0, 1])
def test_of_two_faces_the_one_that_matches_is_used(source, network, position):
    write_people(source.root, {"Bob": 1}, 3, create_single_photo)
    pair = [get_sample_image(7)]
    pair.insert(position, get_sample_image(1, 2).point(lambda value: value**1.02))
    create_photo(*pair).save(source.root / "Bob/two.png")
    dataset = source.load()
    assert correlate_faces(dataset.faces[2], dataset.faces[3]) > 0.8
    assert dataset.faces[3].flag == "2 faces; the one that matches the other photos is used"


def test_without_other_photos_the_central_face_is_used(source, network):
    write_people(source.root, {"Ann": 1, "Cy": 4}, 1, create_single_photo)
    (source.root / "Bob").mkdir()
    photo = create_photo(get_sample_image(7), get_sample_image(1), size=(860, 400))
    photo.save(source.root / "Bob/two.png")
    ann, bob, _ = source.load().faces
    assert correlate_faces(ann, bob) > 0.8
    assert bob.flag == "2 faces; the central one is used"


def test_adding_photos_skips_walls_and_groups_without_the_person(network, feature_cache):
    aligner = FaceAligner(AlignmentConfig(get_detector().name))
    photos = [
        create_single_photo(1, 0),
        create_photo(),
        create_photo(get_sample_image(7), get_sample_image(1, 1)),
        create_photo(get_sample_image(7), get_sample_image(12)),
    ]
    faces, skipped = load_person_faces(photos, SimilarityComparator(aligner.config, feature_cache))
    assert [bool(face.flag) for face in faces] == [False, True]
    assert [(each.path, each.reason[:13]) for each in skipped] == [
        ("image 2", "no face was f"),
        ("image 4", "a group photo"),
    ]


def test_a_tiny_face_is_left_out_as_too_small(source, feature_cache):
    write_people(source.root, {"Ann": 0, "Bob": 1}, 2, create_single_photo)
    create_photo(get_sample_image(0, 3), scale=0.22).save(source.root / "Ann/tiny.png")
    dataset = source.load()
    assert "too small" in get_reasons(dataset)["tiny.png"]
    comparator = SimilarityComparator(dataset.alignment, feature_cache)
    faces, (skipped,) = load_person_faces([source.root / "Ann/tiny.png"], comparator)
    assert (faces, "too small" in skipped.reason) == ([], True)


def test_crops_of_other_sizes_and_shapes_are_not_distorted(dataset_directory):
    get_sample_image(0, 5).resize((184, 224)).save(dataset_directory / "Ann/large.png")
    get_sample_image(0, 6).crop((-12, 0, 104, 112)).save(dataset_directory / "Ann/wide.png")
    dataset = import_dataset(dataset_directory)
    faces = {face.source: face for face in dataset.faces}
    large, wide = (
        Face.from_portrait(np.array(get_sample_image(0, i).convert("RGB"))) for i in (5, 6)
    )
    assert correlate_faces(faces["Ann/large.png"], large) > 0.99
    aligned = FaceAligner(dataset.alignment).realign_face(wide)  # Another shape is aligned.
    # Stretching it to the portrait's shape would move the landmarks by about 4 pixels.
    np.testing.assert_allclose(faces["Ann/wide.png"].landmarks, aligned.landmarks, atol=2)


def test_capture_directories_keep_their_bursts_and_encoded_names(source):
    for person, directory in enumerate(["Ann", "a%2Fb"]):
        (source.root / directory).mkdir()
        for index in range(4):
            name = f"burst-20270105-10150{index // 2}-3fa{person}-0{index % 2 + 1}.png"
            get_sample_image(person, index).save(source.root / directory / name)
    dataset = source.load()
    assert (dataset.people, dataset.flags) == ({"Ann": 4, "a/b": 4}, {})
    assert dataset.groups.tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    shutil.rmtree(source.root / "a%2Fb")
    assert source.load().people == {"Ann": 4}


def test_exported_directories_open_as_the_same_dataset(small_dataset, tmp_path):
    dataset = small_dataset.select_rows(range(0, 40, 2))
    for person, name in zip(dataset.people, ["../x", "CON", "ann", "Ann"], strict=True):
        dataset = dataset.relabel_rows(dataset.get_rows(person), name)
    burst = [Face(face.pixels, burst="one capture") for face in small_dataset.faces[50:53]]
    dataset = dataset.add_faces(burst, ["Di"] * 3)
    (tmp_path / "other.txt").touch()
    roots = [write_person_directories(dataset, tmp_path) for _ in range(2)]
    assert [root.name for root in roots] == ["ORL sample", "ORL sample 2"]
    loaded = import_dataset(roots[0])
    assert (loaded.people, len(set(loaded.groups))) == (dataset.people, 21)
    assert {face.digest for face in loaded.faces} == {face.digest for face in dataset.faces}


def test_exported_photos_are_aligned_again(source, tmp_path):
    dataset = source.load(write_people(source.root, {"Ann": 0, "Bob": 1}, 2, create_single_photo))
    loaded = source.load(write_person_directories(dataset, tmp_path / "export"))
    assert (loaded.names, loaded.alignment) == (dataset.names, dataset.alignment)
    assert min(map(correlate_faces, loaded.faces, dataset.faces, strict=True)) > 0.8


def test_counts_are_reported_before_any_image_is_read(dataset_directory, monkeypatch):
    def refuse(image_count, person_count):
        raise WorkbenchError(f"{image_count} of {person_count}")

    monkeypatch.setattr(images, "read_bytes", None)
    with pytest.raises(WorkbenchError, match="12 of 3"):
        import_dataset(dataset_directory, on_counts=refuse)


def test_importing_reports_progress_and_can_be_cancelled(dataset_directory):
    steps, last_step = [], ("Reading images", 5, 12)
    with (
        progress.track_progress(lambda *step: steps.append(step), lambda: last_step in steps),
        pytest.raises(progress.Cancelled),
    ):
        import_dataset(dataset_directory)
    assert steps[-1] == last_step


def test_reopening_detects_nothing_again_until_the_cache_is_cleared(source, monkeypatch):
    write_people(source.root, {"Ann": 0, "Bob": 1}, 2, create_single_photo)
    monkeypatch.setattr(detection_cache, "_MIN_IMAGE_COUNT", 1)
    detection_cache.clear_cache()
    expected = source.load().fingerprint
    assert "1 dataset" in detection_cache.describe_cache()
    monkeypatch.setattr(FaceAligner, "detect_faces", None)
    assert source.load().fingerprint == expected
    detection_cache.clear_cache()
    assert "0 datasets" in detection_cache.describe_cache()


@pytest.mark.parametrize(
    ("name", "person_count", "image_count", "group_count", "finder"),
    [
        ("orl", 40, 400, 399, "none"),
        ("yale", 15, 165, 156, "yunet"),
        ("yaleb", 15, 944, 944, "none"),
        ("gt", 20, 300, 298, "yunet"),
    ],
)
def test_the_public_databases_open_without_options(
    database, name, person_count, image_count, group_count, finder
):
    dataset = database(name)
    assert (len(dataset.people), len(dataset)) == (person_count, image_count)
    assert (len(set(dataset.groups)), dataset.alignment.finder) == (group_count, finder)


def test_yale_b_has_its_standard_lighting_subsets(database):
    dataset = database("yaleb")
    subsets = [dataset.faces[row].metadata["subset"] for row in dataset.get_rows("yaleB01")]
    assert [subsets.count(str(subset)) for subset in range(1, 6)] == [7, 12, 12, 14, 19]
    (split,) = get_protocol_presets(dataset)["Yale B lighting subsets"].create_splits(dataset)
    assert len(split.train) == dataset.metadata_counts["subset"]["1"] == 944 - len(split.test)


def test_yale_leaves_out_each_of_its_conditions(database):
    dataset = database("yale")
    (protocol,) = get_protocol_presets(dataset).values()
    assert protocol == SplitProtocol("leave-one-value-out", group_by="condition")
    assert [len(split.test) for split in protocol.create_splits(dataset)] == [15] * 11
