import pickle
from dataclasses import dataclass, replace

import pytest

from workbench import WorkbenchError
from workbench.datasets.browsing import get_caption_lines, get_short_name, group_rows, search_rows
from workbench.detection.face import Face


@dataclass
class RecordingSource:
    face: Face
    reads: list

    @property
    def digest(self):
        return self.face.digest

    def read(self):
        self.reads.append(self.face.source.partition("/")[0])
        return self.face.crop


def test_edits_read_only_the_faces_of_the_receiving_person(small_dataset, sample):
    reads = []
    faces = tuple(
        replace(face, pixels=RecordingSource(face, reads)) for face in small_dataset.faces
    )
    dataset = replace(small_dataset, faces=faces).remove_rows([0])
    dataset = dataset.relabel_rows(dataset.get_rows("s2"), "Bob")
    dataset = dataset.add_faces(sample.faces[100:102], ["Di"] * 2)
    assert (len(dataset.fingerprint), dataset.flags, reads) == (16, {}, [])
    dataset.add_faces([sample.faces[110]], ["s3"])
    assert set(reads) == {"s3"}


def test_an_edit_leaves_the_original_and_forgets_its_origin(small_dataset, sample):
    edited = sample.relabel_rows([0], "s2").remove_rows(range(60, 400))
    assert (edited.people["s2"], edited.is_sample, sample.people["s2"]) == (11, False, 10)
    assert edited.fingerprint != small_dataset.fingerprint
    assert pickle.loads(pickle.dumps(edited)).fingerprint == edited.fingerprint
    with pytest.raises(WorkbenchError, match="no faces"):
        edited.remove_rows(range(60))


def test_a_name_is_one_person_in_either_unicode_form(small_dataset):
    dataset = small_dataset.relabel_rows([0], "Zoe\u0308").relabel_rows([1], "Zoë")
    assert dataset.get_rows("Zoe\u0308") == dataset.get_rows("Zoë") == [0, 1]


@pytest.fixture
def described(small_dataset):
    sources = ["a/Zoë_Lee_0001.jpg", "subject01.happy", "burst-1-a-03.png", "y/B1_P00A+025E+00.pgm"]
    metadata = [{"azimuth": "-5"}, {"azimuth": "-110"}, {}, {"azimuth": "5", "mood": "Sad"}]
    faces = (
        replace(face, source=source, metadata=fields)
        for face, source, fields in zip(small_dataset.faces, sources, metadata, strict=False)
    )
    names = ("Zoë Lee", "subject01", "Cy", "B1")
    return replace(small_dataset.select_rows(range(4)), faces=tuple(faces), names=names)


def test_metadata_is_counted_and_grouped_in_numeric_order(described):
    assert list(described.metadata_counts["azimuth"]) == ["-110", "-5", "5"]
    assert group_rows(described, [0, 2, 3], "azimuth") == {"-5": [0], "5": [3], "": [2]}
    with pytest.raises(WorkbenchError, match="its fields are azimuth, mood"):
        described.get_field("pose")


@pytest.mark.parametrize(
    ("query", "rows"),
    [("ZOE", [0]), ("happy", [1]), ("sad b1", [3]), ("azimuth=5", [3]), ("azimuth=-5,5", [0, 3])],
)
def test_search_covers_names_files_and_metadata(described, query, rows):
    assert search_rows(described, range(4), query) == rows


def test_captions_keep_what_tells_a_persons_images_apart(described):
    captions = [get_short_name(described, row) for row in range(4)]
    assert captions == ["0001", "happy", "frame 03", "A+025E+00"]
    assert get_caption_lines(described, 0, 5) == ["Zoë", "Lee"]
    assert get_caption_lines(described, 1, 5) == ["subject01", "happy"]
