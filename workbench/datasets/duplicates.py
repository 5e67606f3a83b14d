"""Grouping the copies of one image, and the frames of one burst."""

from collections.abc import Sequence

import numpy as np

from workbench.datasets.copy_matching import (
    create_thumbnail,
    find_candidates,
    is_copy,
    is_misaligned_copy,
)
from workbench.detection.face import Face
from workbench.utils import progress
from workbench.utils.arrays import Array

# (minimum spectrum correlation, failed candidates per image) for each way of searching. A detector
# aligns two copies slightly differently, so their faces' spectra agree less than their photos'.
_CROP_SEARCH = (0.88, 2)
_PHOTO_SEARCH = (0.9, 2)
_FACE_SEARCH = (0.75, 1)
_THOROUGH_FACE_SEARCH = (0.3, 8)
_MAX_THOROUGH_QUERIES = 50


class _DisjointSets:
    def __init__(self, size: int) -> None:
        self._parents = list(range(size))

    def find_root(self, item: int) -> int:
        parents = self._parents
        while parents[item] != item:
            parents[item] = parents[parents[item]]
            item = parents[item]
        return item

    def merge_sets(self, first: int, second: int) -> None:
        low, high = sorted((self.find_root(first), self.find_root(second)))
        self._parents[high] = low


def _merge_copies(
    sets: _DisjointSets,
    faces: Sequence[Face],
    query_rows: Sequence[int],
    reference_rows: Sequence[int],
    photo_thumbnails: Sequence[Array] | None,
) -> None:
    rows = list({faces[row].digest: row for row in (*reference_rows, *query_rows)}.values())
    queries = np.flatnonzero(np.isin(rows, query_rows))
    thumbnails = np.array([create_thumbnail(faces[row].portrait) for row in rows])
    is_crop = np.array([faces[row].landmarks is None for row in rows])
    aligned_queries = queries[~is_crop[queries]]
    is_thorough = photo_thumbnails is None and len(aligned_queries) <= _MAX_THOROUGH_QUERIES
    searches = [
        (thumbnails, queries[is_crop[queries]], _CROP_SEARCH),
        (thumbnails, aligned_queries, _THOROUGH_FACE_SEARCH if is_thorough else _FACE_SEARCH),
    ]
    if photo_thumbnails is not None and len(aligned_queries):
        photos = np.array([photo_thumbnails[row] for row in rows])
        searches.insert(0, (photos, aligned_queries, _PHOTO_SEARCH))

    def verify_pair(first: int, second: int, is_mirrored: bool) -> bool:
        step = -1 if is_mirrored else 1
        pair = thumbnails[first], thumbnails[second, :, ::step]
        are_crops = bool(is_crop[first] and is_crop[second])
        if is_copy(*pair, are_crops):
            return True
        if are_crops or photo_thumbnails is None:
            return False
        photo, other_photo = photo_thumbnails[rows[first]], photo_thumbnails[rows[second]]
        return is_copy(photo, other_photo[:, ::step], True) and is_misaligned_copy(*pair)

    rejected: set[tuple[int, int, bool]] = set()
    for images, own_queries, (min_correlation, max_failures) in searches:
        if not len(own_queries):
            continue
        for query, is_mirrored, candidates in find_candidates(images, own_queries, min_correlation):
            progress.check_cancelled()
            failure_count = 0
            for other in candidates:
                if sets.find_root(rows[query]) == sets.find_root(rows[other]):
                    continue
                pair = (min(query, other), max(query, other), is_mirrored)
                if pair not in rejected and verify_pair(*pair):
                    sets.merge_sets(rows[query], rows[other])
                    continue
                rejected.add(pair)
                if (failure_count := failure_count + 1) == max_failures:
                    break


def compute_groups(
    faces: Sequence[Face],
    known_groups: Array | None = None,
    query_rows: Sequence[int] | None = None,
    reference_rows: Sequence[int] | None = None,
    photo_thumbnails: Sequence[Array] | None = None,
) -> Array:
    """Return a group number for each face, shared by copies and by the frames of a burst.

    Parameters
    ----------
    faces : sequence of Face
    known_groups : ndarray, optional
        The groups of the first faces, which stay together.
    query_rows, reference_rows : sequence of int, optional
        The faces whose copies are searched for, and those among which; by default all. No other
        face's pixels are read.
    photo_thumbnails : sequence of ndarray, optional
        `create_thumbnail` of each face's whole image, which finds more copies of photos.
    """
    sets = _DisjointSets(len(faces))
    first_rows: dict[tuple[str, object], int] = {}
    for row, group in enumerate([] if known_groups is None else known_groups.tolist()):
        sets.merge_sets(row, first_rows.setdefault(("group", group), row))
    for row, face in enumerate(faces):
        sets.merge_sets(row, first_rows.setdefault(("digest", face.digest), row))
        if face.burst:
            sets.merge_sets(row, first_rows.setdefault(("burst", face.burst), row))
    references = range(len(faces)) if reference_rows is None else reference_rows
    queries = references if query_rows is None else query_rows
    if queries and not faces[0].is_vector:
        _merge_copies(sets, faces, queries, references, photo_thumbnails)
    roots = np.array([sets.find_root(row) for row in range(len(faces))], int)
    return np.unique(roots, return_inverse=True)[1]
