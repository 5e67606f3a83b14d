"""Grouping the copies of one image, and the frames of one burst."""

from collections.abc import Sequence

import numpy as np

from workbench.datasets.copy_matching import create_thumbnail, find_candidates, is_copy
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


def _merge_groups(groups: Array, first_row: int, second_row: int) -> None:
    """Give the groups of both rows the lower of their numbers, in place."""
    if groups[first_row] != groups[second_row]:
        low, high = sorted(groups[[first_row, second_row]])
        groups[groups == high] = low


def _merge_copies(
    groups: Array,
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
        other = thumbnails[second, :, ::-1] if is_mirrored else thumbnails[second]
        return is_copy(thumbnails[first], other, bool(is_crop[first] and is_crop[second]))

    rejected: set[tuple[int, int, bool]] = set()
    for images, own_queries, (min_correlation, max_failures) in searches:
        if not len(own_queries):
            continue
        for query, is_mirrored, candidates in find_candidates(images, own_queries, min_correlation):
            progress.check_cancelled()
            failure_count = 0
            for other in candidates:
                if groups[rows[query]] == groups[rows[other]]:
                    continue
                pair = (min(query, other), max(query, other), is_mirrored)
                if pair not in rejected and verify_pair(*pair):
                    _merge_groups(groups, rows[query], rows[other])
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
    groups = np.arange(len(faces))
    if known_groups is not None:
        _, starts, inverse = np.unique(known_groups, return_index=True, return_inverse=True)
        groups[: len(known_groups)] = starts[inverse]
    first_rows: dict[str, int] = {}
    for row, face in enumerate(faces):
        for key in filter(None, (face.digest, face.burst)):
            _merge_groups(groups, row, first_rows.setdefault(key, row))
    references = range(len(faces)) if reference_rows is None else reference_rows
    queries = references if query_rows is None else query_rows
    if queries and not faces[0].is_vector:
        _merge_copies(groups, faces, queries, references, photo_thumbnails)
    return np.unique(groups, return_inverse=True)[1]
