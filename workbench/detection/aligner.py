"""A dataset's alignment, applied equally to its own images and to every later probe."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from workbench.detection import alignment
from workbench.detection.detectors import Detection, FaceDetector, get_detector, get_fallback_notice
from workbench.detection.face import CROP_MARGIN, CROP_SIZE, PORTRAIT_SIZE, Face
from workbench.utils.arrays import Array

type Points = tuple[tuple[float, ...], ...]

_MIN_CROP_COVERAGE = 0.4  # The share of a ready-made crop that the face box covers. ORL: 0.65.
_MAX_CROP_SIDE = 256  # Up to this size, a dataset image with no detection counts as a crop.


def convert_to_points(points: Array) -> Points:
    return tuple(map(tuple, points.round(2).tolist()))


DEFAULT_TEMPLATE = convert_to_points(alignment.TEMPLATE)


@dataclass(frozen=True)
class AlignmentConfig:
    """How a dataset's faces are aligned.

    Attributes
    ----------
    finder : {"yunet", "haar", "none"}
        The detector; "none" for ready-made crops.
    crop_size : tuple of int or None
        The most common width and height of the ready-made crops.
    template : tuple of five (x, y) pairs
        The landmark positions in the portrait.
    """

    finder: str
    crop_size: tuple[int, int] | None = None
    template: Points = DEFAULT_TEMPLATE

    @property
    def is_precropped(self) -> bool:
        return self.finder == "none"

    def describe(self) -> str:
        return {
            "none": "ready-made crops",
            "yunet": "faces found and aligned with YuNet",
            "haar": "faces found with the Haar cascade",
        }[self.finder]


def _get_size(image: Array) -> tuple[int, int]:
    return image.shape[1], image.shape[0]


def _covers_image(detection: Detection, image: Array) -> bool:
    return detection.area >= _MIN_CROP_COVERAGE * image.shape[0] * image.shape[1]


def estimate_alignment(images: Iterable[Array], finder: str = "auto") -> AlignmentConfig:
    """Decide from about 15 of a dataset's RGB `images` whether they are photos or crops.

    With `finder` "yunet" or "haar", `images` is not read; "none" forces ready-made crops.
    """
    if finder in ("yunet", "haar"):
        return AlignmentConfig(get_detector(finder).name)
    detector = get_detector()
    crop_votes = 0
    sizes: Counter[tuple[int, int]] = Counter()
    landmarks: dict[bool, list[Array]] = {True: [], False: []}
    for image in images:
        found = detector.detect_in_crop(image) if max(image.shape) <= _MAX_CROP_SIDE else None
        if not (found and _covers_image(found, image)):
            found = next(iter(detector.detect_faces(image)), None)
        is_crop = _covers_image(found, image) if found else max(image.shape) <= _MAX_CROP_SIDE
        crop_votes += 1 if is_crop else -1
        sizes[_get_size(image)] += is_crop
        if found and found.landmarks is not None:
            transform = alignment.get_portrait_transform(image)
            landmarks[is_crop].append(alignment.transform_points(found.landmarks, transform))
    if not sizes or (crop_votes <= 0 and finder != "none"):
        return AlignmentConfig(detector.name)
    template = np.median(landmarks[crop_votes > 0] or [alignment.TEMPLATE], axis=0)
    return AlignmentConfig("none", sizes.most_common(1)[0][0], convert_to_points(template))


@dataclass(frozen=True)
class FaceAligner:
    """Detects faces in RGB images and aligns them as `config` says. Thread-safe and picklable."""

    config: AlignmentConfig

    @property
    def detector(self) -> FaceDetector:
        return get_detector("auto" if self.config.is_precropped else self.config.finder)

    def get_notices(self) -> list[str]:
        """Return a message if the Haar cascade replaces YuNet on probes of a crop dataset."""
        notice = get_fallback_notice() if self.config.is_precropped else ""
        return [notice] if notice else []

    def detect_faces(
        self, image: Array, small_faces: bool = False, assume_crop: bool = False
    ) -> list[Detection]:
        """Return the faces in a still image, largest first.

        `small_faces` also searches for small faces beside a large one. `assume_crop` is for a
        crop dataset's own images: one that has the shape of a crop needs no evidence of a face.
        """
        crop_size = self.config.crop_size
        if crop_size is None:
            return self.detector.detect_faces(image, small_faces)
        size = _get_size(image)
        whole_image = [Detection((0, 0, *size))]
        if assume_crop and size == crop_size and max(size) <= _MAX_CROP_SIDE:
            return whole_image
        has_crop_shape = abs(math.log(size[0] * crop_size[1] / (size[1] * crop_size[0]))) < 0.05
        detector = self.detector
        may_be_crop = has_crop_shape or max(size) <= _MAX_CROP_SIDE
        central = detector.detect_in_crop(image) if may_be_crop else None
        # Trimming another shape would leave the face at another scale, so that is aligned.
        is_crop = has_crop_shape and central and self._matches_template(image, central)
        if is_crop and central and central.score >= detector.upright_score:
            return whole_image
        found = detector.detect_faces(image, small_faces)
        if not found:
            return whole_image if central or (assume_crop and may_be_crop) else []
        if not has_crop_shape or (len(found) > 1 and found[1].area > 0.3 * found[0].area):
            return found
        is_better_as_crop = is_crop and central and found[0].score < central.score + 0.03
        is_crop = is_better_as_crop or self._matches_template(image, found[0])
        return whole_image if is_crop else found

    def _matches_template(self, image: Array, detection: Detection) -> bool:
        """Return whether the face is upright and positioned as in the dataset's crops."""
        assert detection.landmarks is not None
        template = np.array(self.config.template)
        to_portrait = alignment.get_portrait_transform(image)
        landmarks = alignment.transform_points(detection.landmarks, to_portrait)
        residual = alignment.estimate_similarity(landmarks, template)
        return bool(
            abs(alignment.get_angle(residual)) < 30
            and 1 / 1.5 < alignment.get_scale(residual) < 1.5
            and np.linalg.norm((landmarks - template).mean(axis=0)) < 25
        )

    def detect_in_frame(
        self, frame: Array, known: Sequence[Detection] = (), refine: bool = True
    ) -> list[Detection]:
        """Search a whole video frame; see `FaceDetector.detect_in_frame`."""
        return self.detector.detect_in_frame(frame, known, refine)

    def align_face(self, image: Array, detection: Detection, **fields: Any) -> Face:
        """Return the aligned face; `fields` are passed to `Face`."""
        fields["frame_size"] = size = self.config.crop_size
        if detection.landmarks is None:
            face = Face(alignment.resize_to_crop(image), **fields)
            # The portrait trims and resamples other sizes, so pixel features need the image too.
            if _get_size(image) == size != PORTRAIT_SIZE and max(image.shape) <= _MAX_CROP_SIDE:
                return face.with_original(alignment.convert_to_gray(image))
            return face
        template = np.array(self.config.template) + CROP_MARGIN
        transform = alignment.estimate_similarity(detection.landmarks, template)
        landmarks = alignment.transform_points(detection.landmarks, transform)
        crop = alignment.warp_image(image, transform, CROP_SIZE, black_border=True)
        return Face(crop, landmarks, **fields)

    def realign_face(self, face: Face) -> Face:
        """Align `face` to this template, as from a photo; unchanged if no face is detected."""
        if face.landmarks is not None:
            detection = Detection((0, 0, *CROP_SIZE), face.landmarks)
        elif found := self.detector.detect_in_crop(face.portrait):
            assert found.landmarks is not None
            detection = replace(found, landmarks=found.landmarks + CROP_MARGIN)
        else:
            return face
        aligned = self.align_face(face.crop, detection)
        return replace(face, pixels=aligned.pixels, landmarks=aligned.landmarks)
