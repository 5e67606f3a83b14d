import pytest

from testkit.images import create_photo, get_sample_image, write_people
from testkit.open_set import link_people
from workbench import load_dataset


@pytest.fixture
def photo_directory(tmp_path):
    """Three photos each of Ann and Bob, in which the faces have to be detected."""

    def create_image(person, index):
        return create_photo(get_sample_image(person, index))

    return write_people(tmp_path / "photos", {"Ann": 3, "Bob": 4}, 3, create_image)


@pytest.fixture(scope="session")
def lfw(shared, tmp_path_factory):
    """The held-out half of LFW's people with ten photos."""
    directory = link_people(shared / "data" / "lfw", tmp_path_factory.mktemp("lfw"), 10, step=2)
    return load_dataset(directory)
