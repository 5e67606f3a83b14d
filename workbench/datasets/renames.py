"""Matching the faces of two versions of a dataset, to find who was renamed or removed."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence

from workbench.datasets.dataset import Dataset

type FaceKey = tuple[str, str]  # (digest, name)
type NameMap = dict[str, str | None]  # None stands for a removed person.


def get_face_keys(dataset: Dataset) -> list[FaceKey]:
    return [(face.digest, name) for face, name in zip(dataset.faces, dataset.names, strict=True)]


def match_faces(before: Sequence[FaceKey], after: Sequence[FaceKey]) -> dict[int, int]:
    """Map indices of `before` to distinct indices of `after` with the same digest.

    Equal names are matched first, because one image can be filed under two people.
    """
    rows_by_key = {key: row for row, key in enumerate(after)}
    matches = {
        index: rows_by_key.pop(key) for index, key in enumerate(before) if key in rows_by_key
    }
    if len(matches) == min(len(before), len(after)):
        return matches
    for key_length in (2, 1):  # An identical key can occur twice.
        matched_rows = set(matches.values())
        free_rows: dict[tuple[str, ...], deque[int]] = defaultdict(deque)
        for row, key in enumerate(after):
            if row not in matched_rows:
                free_rows[key[:key_length]].append(row)
        for index, key in enumerate(before):
            if index not in matches and (rows := free_rows.get(key[:key_length])):
                matches[index] = rows.popleft()
    return matches


def map_people(before: Sequence[FaceKey], after: Sequence[FaceKey]) -> NameMap:
    """Return the name in `after` of each person who was renamed, and None for each removed one.

    A person was renamed if no face kept the name and most of them share another one.
    """
    if before == after:
        return {}
    remaining_people, kept_keys = {name for _, name in after}, set(before) & set(after)
    kept_people = {name for _, name in kept_keys}
    before = [key for key in before if key[1] not in kept_people]
    after = [key for key in after if key not in kept_keys]
    new_names: dict[str, Counter[str]] = defaultdict(Counter)
    for index, row in match_faces(before, after).items():
        new_names[before[index][1]][after[row][1]] += 1
    names: NameMap = {}
    for name, face_count in Counter(name for _, name in before).items():
        majority = [new for new, count in new_names[name].items() if 2 * count > face_count]
        if majority:
            names[name] = majority[0]
        elif name not in remaining_people:
            names[name] = None
    return names
