from dataclasses import replace

import pytest

from testkit.footage import PORTRAITS, create_clip, create_group, create_scene
from workbench import Recognizer
from workbench.video.appearances import Appearance
from workbench.video.corrections import find_conflicting_name, find_mistaken_rows
from workbench.video.pipeline import create_tracker
from workbench.video.samples import create_burst

ANN, BOB, STRANGER = 0, 1, 12


def capture_samples(person, image_index):
    tracker, scene = create_tracker(), create_scene(PORTRAITS[person, image_index])
    *_, (face,) = map(tracker.process_frame, create_clip([scene], 3))
    return face.samples


@pytest.fixture(scope="module")
def group(network):
    return create_group(["Ann", "Bob"], 2)


def test_samples_that_match_another_person_conflict(group):
    recognizer = Recognizer(group)
    assert find_conflicting_name(recognizer, capture_samples(ANN, 4), "Bob") == "Ann"
    assert find_conflicting_name(recognizer, capture_samples(ANN, 4), "Ann") is None
    assert find_conflicting_name(recognizer, capture_samples(STRANGER, 4), "Cy") is None


def test_a_correction_takes_back_a_mistaken_burst_and_no_right_one(group):
    right, mistaken = (create_burst(capture_samples(each, 4), "camera") for each in (BOB, STRANGER))
    dataset = group.add_faces(right + mistaken, ["Bob"] * len(right + mistaken))
    mistaken_rows = list(range(len(dataset) - len(mistaken), len(dataset)))
    appearance = Appearance(1, None, 0, 1, name="Bob")
    enrolled = replace(appearance, enrolled_digests=tuple(face.digest for face in mistaken))
    assert find_mistaken_rows(dataset, [enrolled]) == mistaken_rows
    for person, expected_rows in ((STRANGER, mistaken_rows), (BOB, [])):
        later = replace(appearance, samples=capture_samples(person, 5))
        assert find_mistaken_rows(dataset, [later]) == expected_rows
