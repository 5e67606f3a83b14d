from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.datasets.renames import get_face_keys, map_people
from workbench.storage.contents import ModelContents
from workbench.storage.edits import apply_edit, compute_edit

EDITS = st.lists(
    st.tuples(
        st.sampled_from(["remove", "relabel", "add", "remove person", "rename"]),
        st.integers(0, 99),
        st.sampled_from(["s1", "s2", "s3", "Ann", "Bob"]),
    ),
    max_size=4,
)


@pytest.fixture(scope="module")
def base(sample):
    return sample.select_rows([10 * person + index for person in range(4) for index in range(3)])


def count_faces(dataset):
    return Counter(zip((face.digest for face in dataset.faces), dataset.names, strict=True))


def remove_person(dataset, name):
    return dataset.remove_rows(dataset.get_rows(name))


def rename_person(dataset, name, new_name):
    return dataset.relabel_rows(dataset.get_rows(name), new_name)


def apply_edits(dataset, edits, spare_faces):
    for kind, number, name in edits:
        row = number % len(dataset)
        if kind == "add":
            dataset = dataset.add_faces([spare_faces[number]], [name])
        elif kind == "relabel":
            dataset = dataset.relabel_rows([row], name)
        elif kind == "rename":
            dataset = rename_person(dataset, dataset.names[row], name)
        elif len(dataset.people) > 1:
            is_single = kind == "remove"
            dataset = dataset.remove_rows(
                [row] if is_single else dataset.get_rows(dataset.names[row])
            )
    return dataset


def merge(base, ours, theirs):
    base, ours, theirs = (ModelContents(dataset, {}) for dataset in (base, ours, theirs))
    edit = replace(compute_edit(base, ours), result=None)  # As a recovery file holds it.
    merged, conflicts = apply_edit(edit, theirs)
    return merged.dataset, conflicts


def find_renames(before, after):
    return map_people(get_face_keys(before), get_face_keys(after))


@given(EDITS)
def test_an_edit_applied_to_its_base_gives_the_edited_dataset(base, sample, edits):
    edited = apply_edits(base, edits, sample.faces[100:])
    merged, conflicts = merge(base, edited, base)
    assert (count_faces(merged), conflicts) == (count_faces(edited), [])


@given(EDITS, EDITS)
def test_a_merge_restores_no_removed_face_and_drops_no_new_one_silently(
    base, sample, first, second
):
    ours = apply_edits(base, first, sample.faces[100:])
    theirs = apply_edits(base, second, sample.faces[200:])
    merged, conflicts = merge(base, ours, theirs)
    original, mine, other, result = (
        {face.digest for face in dataset.faces} for dataset in (base, ours, theirs, merged)
    )
    assert not result & (original - other)
    if not conflicts:
        assert result == (mine & other) | ((mine | other) - original)


def test_faces_added_to_a_person_whom_the_other_side_removed_are_a_conflict(base, sample):
    extended, reduced = base.add_faces([sample.faces[5]], ["s1"]), remove_person(base, "s1")
    for ours, theirs in ((extended, reduced), (reduced, extended)):
        merged, conflicts = merge(base, ours, theirs)
        assert "s1" not in merged.people
        assert [text.startswith("s1 was removed") for text in conflicts] == [True]


def test_added_faces_follow_a_rename_on_the_other_side(base, sample):
    extended, renamed = base.add_faces([sample.faces[5]], ["s1"]), rename_person(base, "s1", "Ann")
    for ours, theirs in ((extended, renamed), (renamed, extended)):
        merged, conflicts = merge(base, ours, theirs)
        assert (merged.people["Ann"], "s1" in merged.people, conflicts) == (4, False, [])


def test_removing_a_person_also_removes_them_under_a_new_name(base, sample):
    theirs = rename_person(base, "s1", "Ann").add_faces([sample.faces[5]], ["Ann"])
    merged, conflicts = merge(base, remove_person(base, "s1"), theirs)
    assert "Ann" not in merged.people
    assert len(conflicts) == 1


def test_two_names_for_one_image_are_a_conflict(base):
    merged, conflicts = merge(base, base.relabel_rows([0], "Ann"), base.relabel_rows([0], "Bob"))
    assert (merged.names[0], len(conflicts)) == ("Ann", 1)


def test_a_removal_is_no_rename_even_if_a_copy_is_filed_under_someone_else(base):
    twice = base.add_faces([base.faces[0]], ["s2"])
    assert find_renames(twice, remove_person(twice, "s1")) == {"s1": None}
    assert find_renames(twice, rename_person(twice, "s1", "Ann")) == {"s1": "Ann"}
