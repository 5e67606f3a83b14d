"""Choosing the labelled person's face in a photo that shows several."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Protocol

import numpy as np

from workbench.datasets.duplicates import create_thumbnail
from workbench.datasets.listing import Box
from workbench.detection.aligner import AlignmentConfig, FaceAligner
from workbench.detection.alignment import convert_to_gray
from workbench.detection.detectors import MIN_FACE_SIZE, Detection, compute_iou
from workbench.detection.face import Face
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError

_MAX_CANDIDATES = 12
_MAX_REFERENCES = 4
# Widths relative to the largest face: smaller ones are background, larger ones make a group.
_MIN_CENTRAL_WIDTH, _MIN_GROUP_WIDTH = 0.4, 0.6


class FaceComparator(Protocol):
    """Compares faces of one `alignment` on the open-set scale, which a higher layer defines."""

    @property
    def alignment(self) -> AlignmentConfig: ...

    @property
    def is_reliable(self) -> bool:
        """Whether a failure to match shows that two faces are different people."""

    def compute_margins(self, first: Sequence[Face], second: Sequence[Face]) -> Array:
        """Return each pair's score minus the threshold of a match."""


type ComparatorFactory = Callable[[AlignmentConfig], FaceComparator]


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
    box: Box | None = None,
    allows_small: bool = False,
) -> PhotoFaces:
    """Align the `detections` in `image`; with an annotated `box`, only the one inside it.

    The message of a `WorkbenchError` is worded to follow the file's name.
    """
    size = np.array(image.shape[1::-1])
    if box and any(found.landmarks is not None for found in detections):
        left, top, width, height = (np.array(box) * np.tile(size, 2)).tolist()
        inside = [
            found
            for found in detections
            if 0 <= found.center[0] - left <= width and 0 <= found.center[1] - top <= height
        ]
        inside.sort(key=lambda found: -compute_iou(found.box, (left, top, width, height)))
        detections = inside[:1]
    if not detections:
        raise WorkbenchError("no face was found")
    detections = [found for found in detections if allows_small or not found.is_too_small]
    if not detections:
        raise WorkbenchError(f"the face is too small: under {MIN_FACE_SIZE} pixels a side")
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


def _select_face(
    photo: PhotoFaces, references: Sequence[Sequence[Face]], comparator: FaceComparator
) -> tuple[Face, bool]:
    index, is_known = 0, not photo.is_group
    choice = "the central one"
    if references:
        margins = [comparator.compute_margins(photo.candidates, own) for own in references]
        medians = np.median([each.max(axis=1) for each in margins], axis=0)
        if (medians > 0).sum() == 1:
            index, is_known = int(medians.argmax()), True
            choice = "the one that matches the other photos"
        elif comparator.is_reliable and medians.max() <= 0:
            is_known = False
    flag = f"{photo.face_count} faces; {choice} is used"
    return replace(photo.candidates[index], flag=flag), is_known


def select_faces(
    photos: Sequence[PhotoFaces], comparator: FaceComparator, reference_faces: Sequence[Face] = ()
) -> list[tuple[Face, bool]]:
    """Return a face for each of one person's `photos`, and whether it is known to be theirs.

    It is the only face that matches `reference_faces` and the other photos, else the central one.
    """
    known = [*reference_faces, *(photo.candidates[0] for photo in photos if photo.face_count == 1)]
    references: list[Sequence[Face]] = [
        [face] for face in known[:: len(known) // (_MAX_REFERENCES + 1) + 1]
    ]
    selections = []
    for photo in photos:
        if photo.face_count == 1:
            selections.append((photo.candidates[0], True))
            continue
        digest = photo.candidates[0].digest
        others = (other.candidates for other in photos if other.candidates[0].digest != digest)
        own = references or list(islice(others, _MAX_REFERENCES))
        selections.append(_select_face(photo, own, comparator))
    return selections
