import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench import WorkbenchError
from workbench.datasets.dataset import Dataset
from workbench.datasets.splits import (
    SPLIT_KINDS,
    EmptyTestSetError,
    SplitProtocol,
    has_given_split,
)
from workbench.detection.aligner import AlignmentConfig
from workbench.detection.face import Face

PARTITIONS = {"t": "train", "v": "validation", "e": "test"}


def create_dataset(names, partitions="", groups=None):
    """One character of `names`, and of `partitions`, per image."""
    metadata = [{"partition": PARTITIONS[key]} for key in partitions] or [{}] * len(names)
    faces = tuple(Face(np.zeros(1, np.uint8), metadata=fields) for fields in metadata)
    groups = np.arange(len(names)) if groups is None else np.array(groups)
    return Dataset(faces, tuple(names), groups, AlignmentConfig("none"))


def get_sides(protocol, dataset):
    return [(each.train.tolist(), each.test.tolist()) for each in protocol.create_splits(dataset)]


images = st.tuples(st.sampled_from("abcde"), st.sampled_from("tve"), st.integers(0, 25))


@given(st.lists(images, min_size=1, max_size=40), st.integers(1, 3), st.integers(0, 9))
@pytest.mark.parametrize("kind", SPLIT_KINDS)
def test_no_group_is_on_both_sides_and_everyone_tested_is_trained(kind, rows, count, seed):
    dataset = create_dataset(*zip(*rows, strict=True))
    where = {"partition": PARTITIONS[rows[0][1]]} if kind == "metadata" else ()
    protocol = SplitProtocol(kind, count, 3, seed=seed, train_where=where, group_by="partition")
    if kind == "given" and not has_given_split(dataset):
        return
    with suppress(EmptyTestSetError):
        for split in protocol.create_splits(dataset):
            assert len(split.test)
            assert not set(dataset.groups[split.train]) & set(dataset.groups[split.test])
            assert set(dataset.labels[split.test]) <= set(dataset.labels[split.train])


PLAIN = create_dataset("aaaabbbbbbccccc")


@pytest.mark.parametrize("kind", ["k-fold", "leave-one-out"])
def test_cross_validation_tests_each_image_once(kind):
    tests = [split.test for split in SplitProtocol(kind, folds=3).create_splits(PLAIN)]
    assert sorted(np.concatenate(tests)) == list(range(15))


def test_first_n_keeps_the_file_order_and_starts_with_the_training_partition():
    assert get_sides(SplitProtocol("first", 2), PLAIN)[0][0] == [0, 1, 4, 5, 10, 11]
    assert get_sides(SplitProtocol("first", 1), create_dataset("abab", "eett")) == [
        ([2, 3], [0, 1])
    ]


def test_the_seed_fixes_random_splits_whatever_their_number():
    def get_first(repeats, seed):
        return get_sides(SplitProtocol("random", 2, repeats, seed=seed), PLAIN)[0]

    assert get_first(1, 3) == get_first(5, 3) != get_first(1, 4)


def test_a_given_split_is_the_default_and_leaves_validation_out():
    dataset = create_dataset("aaabbb", "tvetve")
    assert get_sides(SplitProtocol(), dataset) == [([0, 3], [2, 5])]
    assert SplitProtocol().describe(dataset) == "the given train/test split"
    assert get_sides(SplitProtocol(), create_dataset("aabb", "tvtv")) == [([0, 2], [1, 3])]
    assert SplitProtocol().resolve_kind(PLAIN) == "random"
    assert SplitProtocol().resolve_kind(create_dataset("aabb", "ttee")) == "random"


def test_what_a_given_split_drops_is_said():
    dataset = create_dataset("aaabbc", "teetee", [0, 0, 1, 2, 3, 4])
    assert get_sides(SplitProtocol(), dataset) == [([0, 3], [2, 4])]
    assert SplitProtocol().describe(dataset) == (
        "the given train/test split, without 1 image repeated on the other side, "
        "without 1 test image of untrained people"
    )


def test_copies_of_all_test_images_leave_the_training_side():
    dataset = create_dataset("aaa", "tte", [0, 1, 1])
    assert get_sides(SplitProtocol(), dataset) == [([0], [2])]


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ({"train_where": "partition=train"}, ([0], [1, 2])),
        ({"test_where": ["partition=test"]}, ([0, 1], [2])),
        ({"train_where": {"partition": "test"}, "test_where": "partition=test,train"}, ([2], [0])),
    ],
)
def test_conditions_choose_the_sides(conditions, expected):
    protocol = SplitProtocol(**conditions)
    assert get_sides(protocol, create_dataset("aaa", "tve")) == [expected]
    assert SplitProtocol.from_dict(json.loads(json.dumps(protocol.as_dict()))) == protocol


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"train_per_person": 3, "kind": "first"}, "choose at most 2"),
        ({"train_where": "partition=exam"}, "the values are train, validation$|No image has"),
        ({"train_where": "pose=1"}, "no metadata field 'pose'"),
        ({"train_where": "pose"}, "FIELD=VALUE"),
        ({"kind": "random", "test_where": "partition=train"}, "omit --split random"),
        ({"kind": "given"}, "no given split"),
        ({"repeats": 1.5}, "repeats must be an integer"),
        ({"shuffle": True}, "Unknown split setting 'shuffle'"),
    ],
)
def test_an_impossible_split_names_its_cause(settings, message):
    with pytest.raises(WorkbenchError, match=message):
        SplitProtocol.from_dict(settings).create_splits(create_dataset("aaa", "ttt"))
