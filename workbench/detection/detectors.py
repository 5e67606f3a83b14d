"""Face detection at any scale and orientation.

A scan of the downscaled image proposes candidates at a low score threshold. Each candidate is
then detected again in an upright patch at a fixed scale, which confirms it and gives landmarks
whose accuracy does not depend on the size or the rotation of the face.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
lazy import cv2

from workbench.detection import alignment
from workbench.detection.backends import HaarBackend, YuNetBackend
from workbench.detection.face import MIRRORED_LANDMARK_ORDER, mirror_landmarks
from workbench.utils.arrays import Array
from workbench.utils.downloads import HubFile
from workbench.utils.errors import WorkbenchError

type Box = tuple[float, float, float, float]  # Left, top, width, height.

YUNET_FILE = HubFile(
    "opencv/face_detection_yunet",
    "face_detection_yunet_2023mar.onnx",
    "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
    232_589,
    "3cc26e7f1014a5ee5d74a42acee58bafc9d0a310",
)

# The box width in pixels below which different people's faces resemble one another.
MIN_FACE_SIZE = 20

_COARSE_SIDE = 320
_MAX_FINE_SIDE = 1920
_MAX_FRAME_SIDE = 960
_RELIABLE_WIDTH = 28  # A scan misses some faces that are narrower than this in its pixels.
_RESCAN_WIDTH = 16
_MAX_WEAK_CANDIDATES = 8
_PATCH_SIDE = 96
_DUPLICATE_IOU = 0.3


@dataclass(frozen=True, eq=False)
class Detection:
    """A face in an image.

    Attributes
    ----------
    box : tuple of float
        Left, top, width and height in pixels. It can extend past the image.
    landmarks : ndarray of shape (5, 2) or None
        Eyes, nose and mouth corners; None if the whole image is a ready-made crop.
    score : float
        The detector's confidence, from 0 to 1.
    """

    box: Box
    landmarks: Array | None = None
    score: float = 1.0

    @property
    def area(self) -> float:
        return self.box[2] * self.box[3]

    @property
    def is_too_small(self) -> bool:
        """Whether the face may be neither enrolled nor named. A ready-made crop never is."""
        return self.landmarks is not None and min(self.box[2:]) < MIN_FACE_SIZE

    @property
    def center(self) -> Array:
        return np.array([self.box[0] + self.box[2] / 2, self.box[1] + self.box[3] / 2])

    @property
    def roll(self) -> float:
        """The clockwise in-plane rotation of the face, in degrees."""
        if self.landmarks is None:
            return 0.0
        return alignment.get_angle(
            alignment.estimate_similarity(alignment.TEMPLATE, self.landmarks)
        )


def compute_iou(first: Box, second: Box) -> float:
    """Return the intersection over union of two boxes."""
    width = min(first[0] + first[2], second[0] + second[2]) - max(first[0], second[0])
    height = min(first[1] + first[3], second[1] + second[3]) - max(first[1], second[1])
    intersection = max(width, 0) * max(height, 0)
    return intersection / max(first[2] * first[3] + second[2] * second[3] - intersection, 1e-9)


def _create_detection(row: Array, to_image: Array) -> Detection:
    """Map a backend's result row to image coordinates; the box stays axis-aligned."""
    (cosine, sine), (width, height) = to_image[0, :2], row[2:4]
    size = math.hypot(width * cosine, height * sine), math.hypot(width * sine, height * cosine)
    x, y = (alignment.transform_points(row[:2] + row[2:4] / 2 - 0.5, to_image) + 0.5).tolist()
    landmarks = alignment.transform_points(row[4:14].reshape(5, 2), to_image)
    return Detection((x - size[0] / 2, y - size[1] / 2, *size), landmarks, float(row[14]))


def _mirror_detection(detection: Detection, image_width: int) -> Detection:
    assert detection.landmarks is not None
    left, top, width, height = detection.box
    landmarks = mirror_landmarks(detection.landmarks, image_width)
    box = (image_width - left - width, top, width, height)
    return Detection(box, landmarks, detection.score)


def _average_detections(detections: Sequence[Detection]) -> Detection:
    """Average detections of one face, with weights that suppress those with low scores."""
    scores = np.array([detection.score for detection in detections])
    weights = scores**4 / np.sum(scores**4)
    box = weights @ np.array([detection.box for detection in detections])
    landmarks = weights @ np.reshape([detection.landmarks for detection in detections], (-1, 10))
    return Detection(tuple(box.tolist()), landmarks.reshape(5, 2), float(scores.mean()))


def _resize_for_scan(image: Array, width: int, height: int) -> Array:
    """Halve repeatedly, then interpolate: area averaging is slow at non-integer ratios."""
    while image.shape[1] >= 2 * width and image.shape[0] >= 2 * height:
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(image, (width, height))


def _is_duplicate(detection: Detection, others: Iterable[Detection]) -> bool:
    return any(compute_iou(detection.box, other.box) > _DUPLICATE_IOU for other in others)


def _sort_by_area(detections: Iterable[Detection]) -> list[Detection]:
    return sorted(detections, key=lambda detection: -detection.area)


class FaceDetector:
    """Finds faces in RGB images, largest first. Thread-safe."""

    name: str
    has_landmarks: bool
    upright_score: float  # From this score, no other rotation of a face is tried.
    _backend: YuNetBackend | HaarBackend
    _CANDIDATE_SCORE: float
    _SMALL_CANDIDATE_SCORE: float
    _ACCEPTED_SCORE: float
    _ROTATED_SCORE: float
    _ANGLES: tuple[int, ...]

    def detect_faces(self, image: Array, small_faces: bool = False) -> list[Detection]:
        """Search a still image, with further scales and rotations while no face is certain.

        With `small_faces`, a finer scale is searched even after a large face is found.
        """
        length = max(image.shape[:2])
        fine_side, full_side = min(length // 2, _MAX_FINE_SIDE), min(length, _MAX_FINE_SIDE)
        has_fine_scale = fine_side > 1.1 * _COARSE_SIDE
        padded = (int(np.clip(length, 112, 160)), 32)  # For a face that fills the image.
        coarse = (min(length, _COARSE_SIDE), 0) if length > 200 else padded
        found: list[Detection] = []

        def search(side: int, margin: int = 0, angle: int = 0) -> None:
            candidates = self._scan_image(image, side, margin, angle)
            found[:] = self._confirm_candidates(image, candidates, found, try_rotations=True)

        def get_best_score() -> float:
            return max((detection.score for detection in found), default=0)

        search(*coarse)
        if not found and coarse != padded:
            search(*padded)
        searched_angles = {0}
        for angle in self._ANGLES:
            if get_best_score() >= (self._ACCEPTED_SCORE if angle % 90 else self._ROTATED_SCORE):
                break
            search(*coarse, angle)
            searched_angles.add(angle)
        if not found and length > _COARSE_SIDE:
            search(full_side)
            for angle in (90, 270, 180) if has_fine_scale else ():
                if not found:
                    search(min(fine_side, _MAX_FRAME_SIDE), angle=angle)
        elif found:
            # The other faces of a rotated photo are rotated like the best one.
            roll = max(found, key=lambda detection: detection.score).roll
            angle = round(roll / 45) * 45 % 360 if abs(roll) > 35 else 0
            if angle not in searched_angles:
                search(*coarse, angle)
            side = coarse[0]
            if has_fine_scale and (small_faces or get_best_score() < self._ROTATED_SCORE):
                search(side := fine_side, angle=angle)
            # A face near the limit of the last scan suggests others below it.
            min_width = min(detection.box[2] for detection in found) * side / length
            if small_faces and min_width < _RESCAN_WIDTH and full_side > 1.2 * side:
                search(full_side, angle=angle)
        return _sort_by_area(found)

    def detect_in_frame(
        self, frame: Array, known: Sequence[Detection] = (), refine: bool = True
    ) -> list[Detection]:
        """Search a video frame in one upright pass; `known` faces are returned as they are.

        Without `refine`, a candidate with a high score keeps the scan's coarse landmarks.
        """
        length = max(frame.shape[:2])
        side = min(length, int(np.clip(length // 2, _COARSE_SIDE, _MAX_FRAME_SIDE)))
        found = list(known)
        candidates: list[Detection] = []
        for candidate in self._scan_image(frame, side):
            if not _is_duplicate(candidate, known):
                is_accepted = not refine and candidate.score >= self._ACCEPTED_SCORE
                (found if is_accepted else candidates).append(candidate)
        return _sort_by_area(self._confirm_candidates(frame, candidates, found, False))

    def track_face(self, frame: Array, previous: Detection) -> Detection | None:
        """Detect a face again near its `previous` position, or return None if it is not there."""
        raise NotImplementedError

    def detect_in_crop(self, crop: Array) -> Detection | None:
        """Return the best candidate for a face that fills `crop`, however low its score."""
        raise NotImplementedError

    def _confirm_candidate(
        self, image: Array, candidate: Detection, try_rotations: bool
    ) -> Detection | None:
        raise NotImplementedError

    def _confirm_candidates(
        self,
        image: Array,
        candidates: Iterable[Detection],
        known: Sequence[Detection],
        try_rotations: bool,
    ) -> list[Detection]:
        """Return `known` with the confirmed candidates; of two duplicates, the better one stays."""
        found = list(known)
        for candidate in candidates:
            min_score = min(candidate.score, self._ROTATED_SCORE)
            if _is_duplicate(candidate, (old for old in found if old.score >= min_score)):
                continue
            # One certain face shows which way up the photo is.
            is_oriented = any(
                old.score >= self.upright_score and abs(old.roll - candidate.roll) < 30
                for old in found
            )
            new = self._confirm_candidate(image, candidate, try_rotations and not is_oriented)
            if new and not _is_duplicate(new, (old for old in found if old.score >= new.score)):
                found = [*(old for old in found if not _is_duplicate(old, [new])), new]
        return found

    def _scan_crop(self, crop: Array, side: int = 96, margin: int = 16) -> Detection | None:
        min_area = 0.15 * crop.shape[0] * crop.shape[1]
        candidates = self._scan_image(crop, side, margin, min_score=0.1)
        return next((found for found in candidates if found.area >= min_area), None)

    def _scan_image(
        self,
        image: Array,
        side: int,
        margin: int = 0,
        angle: int = 0,
        min_score: float | None = None,
    ) -> list[Detection]:
        """Detect in a copy that is `side` pixels long, rotated by `angle` degrees and padded."""
        height, width = image.shape[:2]
        scale = side / max(height, width)
        size = np.maximum(1, np.rint([width * scale, height * scale])).astype(int)
        if size.min() + 2 * margin < 32:
            return []
        scaled = _resize_for_scan(image, *size.tolist())
        transform = cv2.getRotationMatrix2D(((size - 1) / 2).tolist(), angle, 1)
        if angle or margin:
            padded_size = np.rint(np.abs(transform[:, :2]) @ size).astype(int) + 2 * margin
            transform[:, 2] += (padded_size - size) / 2
            scaled = cv2.warpAffine(scaled, transform, tuple(padded_size.tolist()))
        to_image = cv2.invertAffineTransform(transform) / scale
        to_image[:, 2] += 0.5 / scale - 0.5
        rows = self._backend.detect_rows(scaled, min_score or self._SMALL_CANDIDATE_SCORE)
        is_weak = rows[:, 14] < (min_score or self._CANDIDATE_SCORE)
        weak_rows = rows[is_weak & (rows[:, 2] < _RELIABLE_WIDTH)][:_MAX_WEAK_CANDIDATES]
        rows = np.vstack([rows[~is_weak], weak_rows])
        return [_create_detection(row, to_image) for row in rows]


class YuNetDetector(FaceDetector):
    name = "yunet"
    has_landmarks = True
    _CANDIDATE_SCORE = 0.4
    _SMALL_CANDIDATE_SCORE = 0.12  # Scores fall steeply below `_RELIABLE_WIDTH`.
    _ACCEPTED_SCORE = 0.78
    _ROTATED_SCORE = 0.85  # Rotated faces are rarer, so they need more evidence.
    upright_score = 0.91  # An upside-down face can score up to about this.
    _ANGLES = (90, 270, 180, 45, 315, 135, 225)
    _PATCH_TEMPLATE = 0.75 * (alignment.TEMPLATE + np.array([18, 8]))
    _MAX_ITERATIONS = 7
    _CONVERGED_ANGLE = 3.0
    _ROLL_GAIN = 2.0  # YuNet's landmarks show about half of a face's roll.
    _CONVERGED_SHIFT = 2.5  # Mean landmark displacement, in patch pixels.

    def __init__(self, model: bytes) -> None:
        self._backend = YuNetBackend(model)

    def track_face(self, frame: Array, previous: Detection) -> Detection | None:
        assert previous.landmarks is not None
        found = self._refine_landmarks(frame, previous.landmarks, mirror=False)
        return found if found and found.score >= self._ACCEPTED_SCORE else None

    def detect_in_crop(self, crop: Array) -> Detection | None:
        crop = alignment.brighten_dark_face(crop)
        views = [self._scan_crop(crop), self._scan_crop(cv2.flip(crop, 1))]
        if views[1]:
            views[1] = _mirror_detection(views[1], crop.shape[1])
        if not (candidates := list(filter(None, views))):
            return None
        found = _average_detections(candidates)
        assert found.landmarks is not None
        # Patch refinement is unstable on tight or half-lit crops, so it only corrects roll.
        is_tight = math.dist(*found.landmarks[:2]) > 0.45 * crop.shape[1]
        if found.score >= self._ROTATED_SCORE and abs(found.roll) > 2.5 and not is_tight:
            return self._refine_landmarks(crop, found.landmarks) or found
        return found

    def _confirm_candidate(
        self, image: Array, candidate: Detection, try_rotations: bool
    ) -> Detection | None:
        assert candidate.landmarks is not None
        best = self._refine_landmarks(image, candidate.landmarks)
        score = best.score if best else 0
        if try_rotations and max(score, candidate.score) >= 0.5 and score < self.upright_score:
            best = self._find_best_rotation(image, candidate, best)
        if best is None:
            return None
        if try_rotations and self._ROTATED_SCORE <= best.score < self.upright_score + 0.01:
            best = self._find_best_tilt(image, best)
        required = self._ROTATED_SCORE if abs(best.roll) > 45 else self._ACCEPTED_SCORE
        return best if best.score >= required else None

    def _find_best_rotation(
        self, image: Array, candidate: Detection, best: Detection | None
    ) -> Detection | None:
        """YuNet puts upright landmarks on a rotated face, so only the score shows the rotation."""
        scale = math.sqrt(candidate.area) / 85
        upright = (alignment.TEMPLATE - [45.5, 60]) * scale + candidate.center
        trials = []
        for angle in (90, 180, 270):
            landmarks = alignment.rotate_points(upright, candidate.roll + angle, candidate.center)
            if trial := self._detect_in_patch(image, landmarks)[0]:
                trials.append(trial)
        for trial in sorted(trials, key=lambda trial: -trial.score):
            required = max(best.score + 0.01 if best else 0, self._ROTATED_SCORE)
            if trial.score < required - 0.2 or required > self.upright_score + 0.01:
                break
            assert trial.landmarks is not None
            rotated = self._refine_landmarks(image, trial.landmarks)
            if rotated and rotated.score >= required:
                best = rotated
        return best

    def _find_best_tilt(self, image: Array, best: Detection) -> Detection:
        """On some faces the landmarks hardly follow the roll, and the iteration stops early."""
        assert best.landmarks is not None
        for angle in (15, -15):
            landmarks = alignment.rotate_points(best.landmarks, angle, best.center)
            trial = self._detect_in_patch(image, landmarks)[0]
            if trial and trial.score > best.score + 0.01:
                return self._refine_landmarks(image, landmarks) or best
        return best

    def _refine_landmarks(
        self, image: Array, landmarks: Array, mirror: bool = True
    ) -> Detection | None:
        """Iterate patch detection to a fixed point, at which a mirrored patch is averaged in."""

        def measure_angle(found: Detection) -> float:
            assert found.landmarks is not None
            return alignment.get_angle(alignment.estimate_similarity(landmarks, found.landmarks))

        for iteration in range(self._MAX_ITERATIONS):
            found, shift = self._detect_in_patch(image, landmarks)
            if found is None or (iteration > 0 and found.score < 0.6):
                break
            if shift < self._CONVERGED_SHIFT and abs(measure_angle(found)) < self._CONVERGED_ANGLE:
                if mirror and (other := self._detect_in_patch(image, landmarks, mirror=True)[0]):
                    found = _average_detections([found, other])
                if abs(measure_angle(found)) < self._CONVERGED_ANGLE:
                    break
            assert found.landmarks is not None
            extra_angle = (self._ROLL_GAIN - 1) * measure_angle(found)
            center = found.landmarks.mean(axis=0)
            landmarks = alignment.rotate_points(found.landmarks, extra_angle, center)
        return found

    def _detect_in_patch(
        self, image: Array, landmarks: Array, mirror: bool = False
    ) -> tuple[Detection | None, float]:
        """Detect in the patch where `landmarks` are upright; also return how far they moved."""
        template, side = self._PATCH_TEMPLATE, _PATCH_SIDE
        transform = alignment.estimate_similarity(landmarks, template)
        if mirror:
            transform[0] = [0, 0, side - 1] - transform[0]
        patch = alignment.warp_image(image, transform, (side, side), black_border=True)
        for row in self._backend.detect_rows(patch, 0.3):
            shift = np.abs(row[4:14].reshape(5, 2) - template).mean()
            if shift < 16:  # Further away, it is a neighboring face.
                if mirror:
                    row[4:14] = row[4:14].reshape(5, 2)[MIRRORED_LANDMARK_ORDER].ravel()
                return _create_detection(row, cv2.invertAffineTransform(transform)), float(shift)
        return None, math.inf


class HaarDetector(FaceDetector):
    name = "haar"
    has_landmarks = False
    _SMALL_CANDIDATE_SCORE = _CANDIDATE_SCORE = _ACCEPTED_SCORE = _ROTATED_SCORE = 0.5
    upright_score = 0.5
    _MIN_ROTATED_SCORE = 0.65  # Each further angle is another chance of a false positive.
    _ANGLES = (90, 270, 180, 30, 330, 60, 300, 120, 240, 150, 210)

    def __init__(self) -> None:
        self._backend = HaarBackend()

    def track_face(self, frame: Array, previous: Detection) -> Detection | None:
        scale = _PATCH_SIDE / (2 * max(previous.box[2:]))
        transform = np.column_stack([np.eye(2) * scale, _PATCH_SIDE / 2 - scale * previous.center])
        patch = alignment.warp_image(frame, transform, (_PATCH_SIDE, _PATCH_SIDE))
        to_image = cv2.invertAffineTransform(transform)
        rows = self._backend.detect_rows(patch, self._CANDIDATE_SCORE)
        candidates = (_create_detection(row, to_image) for row in rows)
        return next((found for found in candidates if _is_duplicate(found, [previous])), None)

    def detect_in_crop(self, crop: Array) -> Detection | None:
        return self._scan_crop(alignment.brighten_dark_face(crop), 80, 24)

    def _confirm_candidate(
        self, image: Array, candidate: Detection, try_rotations: bool
    ) -> Detection | None:
        is_accepted = abs(candidate.roll) < 1 or candidate.score >= self._MIN_ROTATED_SCORE
        return candidate if is_accepted else None


@cache
def _load_yunet(path: Path) -> YuNetDetector:
    return YuNetDetector(path.read_bytes())


_load_haar = cache(HaarDetector)


def get_detector(name: str = "auto", download: bool = True) -> FaceDetector:
    """Return the detector "yunet" or "haar"; "auto" is YuNet if it is available."""
    if name != "haar":
        try:
            return _load_yunet(YUNET_FILE.get_path(download))
        except WorkbenchError as error:
            if name == "yunet":
                raise WorkbenchError(f"This needs the YuNet face detector. {error}") from error
    return _load_haar()


def get_fallback_notice() -> str:
    """Return the reason why "auto" gives the Haar cascade, or "" if it gives YuNet."""
    try:
        YUNET_FILE.get_path()
    except WorkbenchError as error:
        return f"Without YuNet, the less accurate Haar cascade finds the faces. {error}"
    return ""
