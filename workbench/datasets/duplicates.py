"""Grouping the copies of one image, and the frames of one burst.

A copy may have been compressed again, resized, mirrored or shifted.
Fourier magnitudes, which a shift does not change, propose candidates. Registration then verifies
each pair: a copy agrees in its shading and in its finest detail, and a second exposure does not.
"""

from collections.abc import Iterator, Sequence

import numpy as np
lazy import cv2

from workbench.detection.face import Face
from workbench.utils import progress
from workbench.utils.arrays import Array, normalize_rows

THUMBNAIL_SIZE = (46, 56)

_WINDOW = np.outer(np.hanning(THUMBNAIL_SIZE[1]), np.hanning(THUMBNAIL_SIZE[0])).astype(np.float32)
_MAX_FREQUENCY = 11
_BLOCK_ROWS = 512
_MAX_CANDIDATES = 24
_MAX_SHIFT = 5  # In thumbnail pixels.
_ECC_MAX_ITERATIONS = 20
_ECC_TOLERANCE = 3e-5
_MIN_COARSE_CORRELATION = 0.5
# Chosen on the development halves of ORL, Yale, Yale B, Georgia Tech and LFW.
_MIN_SHADING_CORRELATION = 0.9993
_MIN_DETAIL_CORRELATION = 0.988
# ORL crops some frames twice, at different scales, and its protocols count both as images.
_MAX_CROP_SCALE_CHANGE = 0.03
# (minimum spectrum correlation, failed candidates per image) for each way of searching. A detector
# aligns two copies slightly differently, so their faces' spectra agree less than their photos'.
_CROP_SEARCH = (0.88, 2)
_PHOTO_SEARCH = (0.9, 2)
_FACE_SEARCH = (0.75, 1)
_THOROUGH_FACE_SEARCH = (0.3, 8)
_MAX_THOROUGH_QUERIES = 50


def create_thumbnail(image: Array) -> Array:
    """Return the gray, low-pass filtered thumbnail of an RGB image."""
    step = max(1, min(image.shape[:2]) // 224)
    gray = cv2.cvtColor(np.ascontiguousarray(image[::step, ::step]), cv2.COLOR_RGB2GRAY)
    blurred = cv2.GaussianBlur(gray, (3, 3), 0)
    return cv2.resize(blurred, THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)


def _compute_spectra(thumbnails: Array) -> Array:
    """Return unit descriptors of shape (n, vertical frequencies, horizontal frequencies)."""
    rows = np.arange(-_MAX_FREQUENCY, _MAX_FREQUENCY + 1)
    radii = np.hypot(*np.meshgrid(rows[_MAX_FREQUENCY:], rows)).astype(np.float32)
    images = thumbnails.astype(np.float32)
    images -= np.tensordot(images, _WINDOW / _WINDOW.sum())[:, None, None]
    horizontal = np.fft.rfft(images * _WINDOW)[..., : _MAX_FREQUENCY + 1]
    magnitudes = np.abs(np.fft.fft(horizontal, axis=1)[:, rows])
    # The spectrum of a face falls steeply; flattening it lets the detail decide.
    flattened = np.sqrt(magnitudes * radii**1.5).reshape(len(images), -1)
    centered = flattened - flattened.mean(axis=1, keepdims=True)
    return normalize_rows(centered).reshape(magnitudes.shape)


def _find_candidates(
    thumbnails: Array, queries: Array, min_correlation: float
) -> Iterator[tuple[int, bool, list[int]]]:
    """Yield (query, is_mirrored, references): indices of `thumbnails`, the most similar first."""
    starts = range(0, len(thumbnails), _BLOCK_ROWS)
    spectra = np.concatenate([_compute_spectra(thumbnails[i : i + _BLOCK_ROWS]) for i in starts])
    references = spectra.reshape(len(spectra), -1)
    for start in range(0, len(queries), _BLOCK_ROWS):
        progress.report_progress("Looking for copies", start, len(queries))
        block = queries[start : start + _BLOCK_ROWS]
        for is_mirrored in (False, True):
            # Mirroring an image reverses one axis of its magnitudes.
            oriented = spectra[block, ::-1] if is_mirrored else spectra[block]
            scores = oriented.reshape(len(block), -1) @ references.T
            scores[np.arange(len(block)), block] = -1
            for index in np.flatnonzero(scores.max(axis=1) > min_correlation):
                close = np.flatnonzero(scores[index] > min_correlation)
                ranked = close[np.argsort(-scores[index, close], kind="stable")[:_MAX_CANDIDATES]]
                yield int(block[index]), is_mirrored, ranked.tolist()


def _blur(image: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def _estimate_warp(first: Array, second: Array) -> Array | None:
    """Return the affine map from the pixels of `first` to those of `second`, if there is one."""
    interior = (slice(_MAX_SHIFT, -_MAX_SHIFT),) * 2
    template, target = _blur(first, 1), _blur(second, 1)
    bands = target - _blur(second, 3), (template - _blur(first, 3))[interior]
    _, score, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(*bands, cv2.TM_CCOEFF_NORMED))
    if score < _MIN_COARSE_CORRELATION:
        return None
    warp: Array = np.array([[1, 0, x], [0, 1, y]], np.float32)
    criteria = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, _ECC_MAX_ITERATIONS, _ECC_TOLERANCE
    try:
        score, warp = cv2.findTransformECC(  # type: ignore[call-overload]
            template[interior].copy(), target, warp, cv2.MOTION_AFFINE, criteria, None, 1
        )
    except cv2.error:  # The iteration diverged.
        return None
    warp[:, 2] -= warp[:, :2] @ [_MAX_SHIFT, _MAX_SHIFT]
    return warp if score > 0.97 else None


def is_copy(first: Array, second: Array, are_crops: bool) -> bool:
    """Return whether two faces' thumbnails come from one exposure.

    `are_crops` says that no detector aligned them, so that a copy keeps its scale.
    """
    first, second = first.astype(np.float32), second.astype(np.float32)
    if (warp := _estimate_warp(first, second)) is None:
        return False
    if are_crops and np.abs(np.diag(warp) - 1).max() > _MAX_CROP_SCALE_CHANGE:
        return False
    inverse = cv2.WARP_INVERSE_MAP
    overlap = cv2.warpAffine(np.ones_like(first), warp, THUMBNAIL_SIZE, flags=inverse)
    # A shift fills the border with other pixels.
    mask = cv2.erode(overlap, np.ones((11, 11)), borderValue=[0]) > 0.5
    if mask.mean() < 0.3:
        return False
    warped = cv2.warpAffine(
        second,
        warp,
        THUMBNAIL_SIZE,
        flags=cv2.INTER_LANCZOS4 | inverse,
        borderMode=cv2.BORDER_REPLICATE,
    )

    def correlate(pair: list[Array]) -> float:
        left, right = normalize_rows(np.array([image[mask] - image[mask].mean() for image in pair]))
        return float(left @ right)

    images = (first, warped)
    return (
        correlate([_blur(image, 1) for image in images]) > _MIN_SHADING_CORRELATION
        and correlate([_blur(i, 0.7) - _blur(i, 1.5) for i in images]) > _MIN_DETAIL_CORRELATION
    )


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
        for query, is_mirrored, candidates in _find_candidates(
            images, own_queries, min_correlation
        ):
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
