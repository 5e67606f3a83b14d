"""Choosing the labelled person's face in a photo that shows several."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from workbench.datasets.copy_matching import create_thumbnail
from workbench.datasets.label_inference.evidence import MATCH_SCORE, FaceComparator
from workbench.detection.aligner import FaceAligner
from workbench.detection.alignment import convert_to_gray
from workbench.detection.detectors import Detection, compute_iou
from workbench.detection.face import Face
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError

_MAX_CANDIDATES = 12
_MAX_REFERENCES = 4
# Widths relative to the largest face: smaller ones are background, larger ones make a group.
_MIN_CENTRAL_WIDTH, _MIN_GROUP_WIDTH = 0.4, 0.6
# In the units of `FaceComparator`.
_EMBEDDING_MARGIN, _GABOR_MARGIN = 0.15, 0.3


@dataclass(frozen=True)
class PhotoFaces:
    """The aligned faces of one image, the central one first, and the image's thumbnail."""

    candidates: Sequence[Face]
    thumbnail: Array
    face_count: int = 1
    is_group: bool = False


def align_candidates(
    aligner: FaceAligner,
    image: Array,
    detections: Sequence[Detection],
    box: tuple[float, float, float, float] | None = None,
) -> PhotoFaces:
    """Align the `detections` in `image`; with an annotated `box`, only the one inside it.

    The message of a `WorkbenchError` is worded to follow the file's name.
    """
    size = np.array(image.shape[1::-1])
    if box and len(detections) > 1:
        left, top, width, height = (np.array(box) * np.tile(size, 2)).tolist()
        overlaps = [compute_iou(found.box, (left, top, width, height)) for found in detections]
        detections = [detections[overlaps.index(max(overlaps))]] if max(overlaps) > 0 else []
    if not detections:
        raise WorkbenchError("no face was found")
    widths = sorted((found.area**0.5 for found in detections), reverse=True)
    ordered = sorted(
        detections,
        key=lambda found: (
            found.area**0.5 < _MIN_CENTRAL_WIDTH * widths[0],
            float(np.linalg.norm(np.array(found.center) - size / 2)),
        ),
    )
    faces = [aligner.align_face(image, found) for found in ordered[:_MAX_CANDIDATES]]
    if not np.ptp(convert_to_gray(faces[0].portrait)):
        raise WorkbenchError("blank, with no face")
    is_group = len(widths) > 1 and widths[1] >= _MIN_GROUP_WIDTH * widths[0]
    return PhotoFaces(faces, create_thumbnail(image), len(detections), is_group)


@dataclass(frozen=True)
class Selection:
    """The chosen face. `is_match` is None if there was nothing to compare it with."""

    face: Face
    is_match: bool | None = None


def _score_candidates(
    candidates: Sequence[Face], references: Sequence[Sequence[Face]], comparator: FaceComparator
) -> Array:
    """Return each candidate's median, over the reference photos, of its best score in each."""
    scores = [comparator.score_faces(candidates, faces).max(axis=1) for faces in references]
    return np.median(scores, axis=0)


def _select_face(
    photo: PhotoFaces,
    references: Sequence[Sequence[Face]],
    get_comparator: Callable[[], FaceComparator],
    must_be_unique: bool,
) -> Selection:
    index, is_match = 0, None
    if references:
        comparator = get_comparator()
        scores = _score_candidates(photo.candidates[:1], references, comparator)
        if must_be_unique or not comparator.is_reliable or scores[0] < MATCH_SCORE + 0.15:
            scores = _score_candidates(photo.candidates, references, comparator)
        margin = _EMBEDDING_MARGIN if comparator.is_reliable else _GABOR_MARGIN
        best = int(scores.argmax())
        if scores[best] > max(scores[0] + margin, MATCH_SCORE):
            index = best
        lead = scores[index] - np.delete(scores, index).max(initial=-np.inf)
        if scores[index] > MATCH_SCORE and lead > margin / 2:
            is_match = True
        elif comparator.is_reliable and scores.max() <= MATCH_SCORE:
            is_match = False
    choice = "the one that matches the other photos" if is_match or index else "the central one"
    flag = f"{photo.face_count} faces; {choice} is used"
    return Selection(replace(photo.candidates[index], flag=flag), is_match)


def select_faces(
    photos: Sequence[PhotoFaces],
    get_comparator: Callable[[], FaceComparator],
    reference_faces: Sequence[Face] = (),
) -> list[Selection]:
    """Choose one face in each of one person's `photos`.

    It is the face that matches `reference_faces` and the other photos, else the central one.
    """
    known = [*reference_faces, *(photo.candidates[0] for photo in photos if photo.face_count == 1)]
    references: list[Sequence[Face]] = [
        [face] for face in known[:: len(known) // (_MAX_REFERENCES + 1) + 1]
    ]
    selections = []
    for photo in photos:
        if photo.face_count == 1:
            selections.append(Selection(photo.candidates[0]))
            continue
        digest = photo.candidates[0].digest
        others = (other.candidates for other in photos if other.candidates[0].digest != digest)
        own = references or [
            faces for faces, _ in zip(others, range(_MAX_REFERENCES), strict=False)
        ]
        selections.append(_select_face(photo, own, get_comparator, must_be_unique=not references))
    return selections
