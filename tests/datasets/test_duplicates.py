import io
import shutil

import numpy as np
import pytest
from PIL import Image, ImageChops, ImageOps

from testkit.images import create_photo, get_sample_image, write_people
from workbench.datasets.duplicates import compute_groups
from workbench.datasets.splits import SplitProtocol
from workbench.detection.face import Face


def compress_image(image, quality=70):
    stream = io.BytesIO()
    image.save(stream, "JPEG", quality=quality)
    return Image.open(stream)


COPIES = {
    "compressed": lambda image: compress_image(image, 50),
    "halved": lambda image: image.resize((image.width // 2, image.height // 2)),
    "mirrored": lambda image: compress_image(ImageOps.mirror(image)),
    "rolled": lambda image: ImageChops.offset(image, 2, 2),
    "shifted": lambda image: image.crop((-3, 1, image.width - 3, image.height + 1)),
    "mirrored and shifted": lambda image: ImageChops.offset(ImageOps.mirror(image), -2, 0),
}


def create_single_photo(person, index):
    return create_photo(get_sample_image(person, index), size=(320, 400))


@pytest.mark.parametrize("create_image", [get_sample_image, create_single_photo])
def test_every_kind_of_copy_joins_its_original(source, create_image):
    write_people(source.root, {"Ann": 3, "Bob": 11}, 2, create_image)
    for file in list(source.root.glob("*/*")):
        with Image.open(file) as image:
            for name, create_copy in COPIES.items():
                create_copy(image).save(file.with_stem(f"{file.stem} {name}"))
    dataset = source.load()
    originals = [face.source[:5] for face in dataset.faces]
    assert len(dataset) == 28
    assert len(set(zip(originals, dataset.groups, strict=True))) == len(set(dataset.groups)) == 4


def test_under_one_percent_of_distinct_images_are_taken_for_copies(sample):
    groups = compute_groups(sample.faces)
    assert (np.bincount(groups)[groups] > 1).mean() < 0.01


def test_a_copy_under_two_names_is_flagged_and_never_split(dataset_directory, source):
    shutil.copy(dataset_directory / "Bob/0.png", dataset_directory / "Cy/bob.png")
    dataset = source.load(dataset_directory)
    assert list(dataset.flags.values()) == ["the same image is filed under Bob and Cy"] * 2
    for split in SplitProtocol("random", 2, 20).create_splits(dataset):
        assert not set(dataset.groups[split.train]) & set(dataset.groups[split.test])


def test_an_added_copy_joins_its_original(small_dataset):
    copy = Face.from_portrait(small_dataset.faces[12].portrait[:, ::-1])
    groups = small_dataset.add_faces([copy], ["s2"]).groups
    assert np.flatnonzero(groups == groups[-1]).tolist() == [12, 60]
