"""Matching faces between two versions of a dataset, to find the people who were renamed."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence

from workbench.datasets.dataset import Dataset

type FaceKey = tuple[str, str]  # (digest, name)


def get_face_keys(dataset: Dataset) -> list[FaceKey]:
    return [(face.digest, name) for face, name in zip(dataset.faces, dataset.names, strict=True)]


def match_rows(keys: Sequence[FaceKey], dataset: Dataset) -> dict[int, int]:
    """Map indices of `keys` to distinct rows of `dataset` with the same digest.

    Equal names are matched first, because one image can be filed under two people.
    """
    matches: dict[int, int] = {}
    dataset_keys = get_face_keys(dataset)
    for key_length in (2, 1):
        matched_rows = set(matches.values())
        free_rows: dict[tuple[str, ...], deque[int]] = defaultdict(deque)
        for row, key in enumerate(dataset_keys):
            if row not in matched_rows:
                free_rows[key[:key_length]].append(row)
        for index, key in enumerate(keys):
            if index not in matches and (rows := free_rows.get(key[:key_length])):
                matches[index] = rows.popleft()
    return matches


def find_key_renames(keys: Iterable[FaceKey], dataset: Dataset) -> dict[str, str]:
    missing_keys = [key for key in keys if key[1] not in dataset.people]
    if not missing_keys:
        return {}
    new_names = defaultdict(set)
    for index, row in match_rows(missing_keys, dataset).items():
        new_names[missing_keys[index][1]].add(dataset.names[row])
    return {old: names.pop() for old, names in new_names.items() if len(names) == 1}


def find_renames(before: Dataset, after: Dataset) -> dict[str, str]:
    """Return {old: new} for each name that is gone and whose faces all have one other name."""
    if before.people.keys() <= after.people.keys():
        return {}
    # A copy that was already filed under another person is no evidence of a rename.
    unchanged_keys = set(get_face_keys(before))
    rows = [row for row, key in enumerate(get_face_keys(after)) if key not in unchanged_keys]
    return find_key_renames(get_face_keys(before), after.select_rows(rows)) if rows else {}
