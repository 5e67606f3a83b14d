"""Which directory level or file-name field is taken for the identity."""

import pickle
import shutil
from itertools import islice

import pytest
from PIL import Image

from testkit.images import create_photo, get_sample_image
from workbench import AmbiguousLabelsError, WorkbenchError
from workbench.datasets.listing import ImportOptions
from workbench.datasets.loading import preview_labels

# These need no network: names and Gabor features settle them.
CLEAR_LAYOUTS = [
    ("{name}/{index}.png", "{name}"),
    ("{name}/IMG_{row:04}.png", "{name}"),
    ("{name}/{mood}.png", "{name}"),
    ("{number}/{index}.png", "{number}"),
    ("{sex}/{name}/{index}.png", "{name}"),
    ("{team}/{name}/{index}.png", "{name}"),
    ("{role}/{name}/{index}.png", "{name}"),
    ("day{half}/{name}/{index}.png", "{name}"),
    ("{site}/{name}/{parity}.png", "{name}"),
    ("{name}/{site}/{parity}.png", "{name}"),
    ("{name}/{album}/{parity}.png", "{name}"),
    ("data/{partition}/{sex}/{name}/{index}.png", "{name}"),
    ("{name}/{partition}/{index}.png", "{name}"),
    ("{name}_{partition}/{index}.png", "{name}"),
    ("{partition}/{name}_{index}.png", "{name}"),
    ("{mood}/{name}.png", "{name}"),
    ("{name}_0{index}.jpg", "{name}"),
    ("{name}{index}.png", "{name}"),
    ("{name} ({index}).png", "{name}"),
    ("{name}.{mood}", "{name}"),
    ("{event}_{name}.png", "{name}"),
    ("IMG_{row}_{name}.png", "{name}"),
    ("{full_name}_{index:04}.png", "{full_name}"),
    ("{number:05}_93083{half}_f{mood}.png", "{number:05}"),
    ("{name}_2024-03-0{half}_{index}.png", "{name}"),
    ("2024-03-0{half}_{name}_{index}.png", "{name}"),
    ("{name}_{site}_{parity}.png", "{name}"),
    ("User.{number}.{index}.png", "User.{number}"),
    ("{number:03}A{index}{half}.png", "{number:03}"),
    ("m-{number:03}-{index:02}.png", "m-{number:03}"),
    ("n00{number}/000{index}_01.png", "n00{number}"),
]
LAYOUTS_THAT_NEED_THE_NETWORK = [
    ("{site}/{name}_{index}.png", "{name}"),
    ("{event}/{name}.png", "{name}"),
    ("session{index}/{number:03}.png", "{number:03}"),
    ("{index}_{number}.png", "{number}"),
    ("{event}/{full_name}.png", "{full_name}"),
    ("{team}/{full_name} {index}.png", "{full_name}"),
    ("{name}_{event}.png", "{name}"),
    ("{title}/{album}_{index}.png", "{title}"),
]


@pytest.mark.parametrize(("path", "label"), CLEAR_LAYOUTS)
def test_the_identity_is_found_without_a_network(source, no_network, path, label):
    assert source.load(source.write_images(path)).people == source.get_people(label)


@pytest.mark.parametrize(("path", "label"), CLEAR_LAYOUTS[4::3] + LAYOUTS_THAT_NEED_THE_NETWORK)
def test_the_identity_is_found_with_the_network(source, network, path, label):
    assert source.load(source.write_images(path)).people == source.get_people(label)


@pytest.mark.parametrize(("path", "label"), LAYOUTS_THAT_NEED_THE_NETWORK)
def test_photos_without_a_network_give_the_same_people_or_a_question(
    source, no_network, path, label
):
    source.write_images(
        path, lambda *sample: create_photo(get_sample_image(*sample), size=(320, 400))
    )
    try:
        people = source.load().people
    except AmbiguousLabelsError as error:
        people = [each.people for each in error.candidates]
    assert source.get_people(label) in (people if isinstance(people, list) else [people])


@pytest.mark.parametrize("fixture", ["network", "no_network"])
@pytest.mark.parametrize("path", ["{event}/{number:03}.jpg", "{event}_{number}.jpg"])
def test_events_of_numbered_people_raise_a_question(source, shared, request, fixture, path):
    request.getfixturevalue(fixture)
    people = (sorted(each.iterdir()) for each in sorted((shared / "data/lfw").iterdir()))
    photos = list(islice((files for files in people if len(files) >= 4), 3))
    source.write_images(path, lambda person, index: Image.open(photos[person][index]))
    with pytest.raises(AmbiguousLabelsError):
        source.load()


@pytest.mark.parametrize("fixture", ["network", "no_network"])
@pytest.mark.parametrize("directories", [("Sales", "Sales", "IT"), ("Sales", "Legal", "IT")])
def test_departments_of_named_files_are_never_the_people(source, request, fixture, directories):
    request.getfixturevalue(fixture)
    names = ["Ann Lee", "Bob Kim", "Cy Diaz"]
    for person, (directory, name) in enumerate(zip(directories, names, strict=True)):
        (source.root / directory).mkdir(exist_ok=True)
        get_sample_image(person).save(source.root / directory / f"{name}.png")
    try:
        assert list(source.load().people) == names
    except AmbiguousLabelsError as error:
        assert names in [list(each.people) for each in error.candidates[:2]]


def test_numbered_directories_of_one_file_each_are_the_people(source, no_network):
    source.write_images("child{row}/{index}_{parity}_0_2016{row}.jpg.chip.jpg")
    assert list(source.load().people) == [f"child{row}" for row in range(1, 13)]


@pytest.mark.parametrize(
    "path", ["IMG_{row:04}.png", "{partition}/{row}.png", "day{half}/{row}.png"]
)
def test_unlabeled_images_raise_a_question(source, network, path):
    with pytest.raises(AmbiguousLabelsError, match=r"--label-pattern .* `face-workbench cluster`"):
        source.load(source.write_images(path))


def test_unlabeled_group_photos_invent_nobody(source, network):
    for index, name in enumerate(["party/a.png", "party/b.png", "trip/c.png", "trip/d.png"]):
        (source.root / name).parent.mkdir(exist_ok=True)
        images = (get_sample_image(2 * index), get_sample_image(2 * index + 1))
        create_photo(*images).save(source.root / name)
    with pytest.raises(AmbiguousLabelsError, match="group photos"):
        source.load()


def test_albums_of_camera_files_are_no_people(source, network):
    def create_image(person, index):
        return create_photo(get_sample_image(person, index), size=(320, 400))

    with pytest.raises(AmbiguousLabelsError, match="do not look like one person"):
        source.load(source.write_images("{event}/IMG_{row}.png", create_image))


def test_person_directories_with_noisy_labels_raise_no_question(source, network):
    assert len(source.load(source.write_images("{event}/{row}.png")).people) == 4


def test_one_person_below_several_directories_stays_one(source, network):
    source.write_images("{site}/ann/{index}.png", lambda _, index: get_sample_image(1, index))
    assert source.load().people == {"ann": 4}


def test_people_who_share_a_first_name_stay_apart(source, network):
    for person, name in enumerate(["John_Smith", "John_Lee", "Mary_Lee", "Mary_Jones"]):
        get_sample_image(person).save(source.root / f"{name}.jpg")
    assert list(source.load().people) == ["John_Lee", "John_Smith", "Mary_Jones", "Mary_Lee"]


def test_a_question_names_both_hypotheses_and_each_answer_loads(source, network):
    # Every image shows another person, so the faces favor neither level.
    for person, (directory, prefix) in enumerate([("a", "x"), ("a", "y"), ("b", "x"), ("b", "y")]):
        (source.root / directory / prefix).mkdir(parents=True)
        for index in range(3):
            get_sample_image(person * 3 + index).save(
                source.root / directory / prefix / f"{index}.png"
            )
    with pytest.raises(
        AmbiguousLabelsError, match=r"--label-pattern.*; or --label-pattern"
    ) as info:
        source.load()
    error = pickle.loads(pickle.dumps(info.value))
    assert {"ab", "xy"} <= {"".join(candidate.people) for candidate in error.candidates}
    for candidate in error.candidates:
        dataset = source.load(options=candidate.options)
        assert (dataset.people, dataset.import_options) == (candidate.people, candidate.options)
        assert all(candidate.faces.values())


def test_every_previewed_hypothesis_is_reproduced_by_its_options(source):
    source.write_images("{site}/{name}_{mood}.{index}.png")
    candidates = preview_labels(source.root)
    assert len(candidates) > 3
    for candidate in candidates:
        assert source.load(options=candidate.options).people == candidate.people


@pytest.mark.parametrize(
    ("pattern", "label"),
    [
        (r"^([a-z]+)_", "{name}"),
        (r"(\w+)_(?P<label>\d)", "{index}"),
        (r"^([^/]+)/", "{site}"),
        (r"lab|home", "{site}"),
        (r"(\d)$", "{index}"),
    ],
)
def test_a_label_pattern_is_obeyed(source, pattern, label):
    source.write_images("{site}/{name}_{index}.png")
    assert (
        source.load(options=ImportOptions(pattern)).people.keys() == source.get_people(label).keys()
    )


def test_a_bad_label_pattern_is_named(source):
    with pytest.raises(WorkbenchError, match="not a regular expression"):
        ImportOptions("(")
    with pytest.raises(WorkbenchError, match="matches no file, such as ann/1"):
        source.load(source.write_images("{name}/{index}.png"), options=ImportOptions("zzz"))


def test_one_person_in_two_spellings_is_merged_with_a_note(source):
    source.write_images("{partition}/{name}/{index}.png")
    (source.root / "train/ann").rename(source.root / "train/Ann")
    dataset = source.load()
    assert dataset.people == {"Ann": 4, "bob": 4, "cy": 4}
    assert "'ann' and 'Ann' are read as one person, 'Ann'." in dataset.notes


def test_sibling_directories_whose_names_differ_in_case_stay_apart(source):
    source.write_images("{name}/{index}.png")
    (source.root / "bob").rename(source.root / "Ann%~2")
    assert source.load().people == {"Ann": 4, "ann": 4, "cy": 4}


def test_directories_win_over_the_file_name_of_a_misfiled_image(source):
    source.write_images("{title}/s{number}_{index}.png")
    shutil.move(source.root / "Bob/s2_1.png", source.root / "Ann")
    assert source.load().people == {"Ann": 5, "Bob": 3, "Cy": 4}


def test_a_person_called_val_is_no_partition(source):
    source.write_images("{name}/{index}.png")
    (source.root / "cy").rename(source.root / "Val")
    dataset = source.load()
    assert (list(dataset.people), dataset.metadata_counts) == (["Val", "ann", "bob"], {})


def test_an_album_and_a_cover_image_make_no_person(source):
    source.write_images("faces/{name}/{index}.png")
    (source.root / "faces/ann/old").mkdir()
    shutil.move(source.root / "faces/ann/1.png", source.root / "faces/ann/old")
    get_sample_image(9).save(source.root / "cover.png")
    dataset = source.load()
    assert dataset.people == source.get_people()
    assert [each.reason for each in dataset.skipped] == ["not in a person's directory"]


def test_loose_test_files_go_to_the_people_of_the_training_directories(source):
    source.write_images("{partition}/{name}/{name}_{index}.png")
    for file in source.root.glob("test/*/*"):
        shutil.move(file, source.root / "test")
    dataset = source.load()
    assert dataset.people == source.get_people()
    assert dataset.metadata_counts == {"partition": {"train": 6, "test": 6}}


@pytest.mark.parametrize(("path", "name"), [("{index}.png", "set"), ("Ann/IMG_{index}.png", "Ann")])
def test_one_persons_images_are_named_after_their_directory(source, path, name):
    source.write_images(path, lambda _, index: get_sample_image(1, index))
    assert source.load().people == {name: 4}


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("{sex}/{name}/{index}.png", {"level1": {"female": 4, "male": 8}}),
        ("day{half}/{name}/{index}.png", {"day": {"day1": 6, "day2": 6}}),
        ("{name}_{partition}_{index}.png", {"partition": {"train": 6, "test": 6}}),
        ("{name}_{partition}/{index}.png", {"partition": {"train": 6, "test": 6}}),
        ("{name}_{site}_{parity}.png", {"field1": {"home": 6, "lab": 6}}),
        (
            "{role}/{name}/{index}.png",
            {"level1": {"gallery": 6, "probe": 6}, "partition": {"train": 6, "test": 6}},
        ),
        (
            "subject0{number}.{mood}",
            {"condition": dict.fromkeys(["happy", "sad", "sleepy", "wink"], 3)},
        ),
    ],
)
def test_what_else_the_paths_say_becomes_metadata(source, path, expected):
    dataset = source.load(source.write_images(path))
    assert dataset.metadata_counts == expected
    assert {face.source for face in dataset.faces} == set(source.format_lines(path))
