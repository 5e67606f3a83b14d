"""Image quality of the faces in a video, and the selection of those worth enrolling."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import cv2
import numpy as np

from workbench.detection.detectors import Detection
from workbench.detection.face import Face
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError

MAX_SAMPLE_COUNT = 10

_FACE_CENTER = slice(36, 100), slice(18, 74)  # The eyes, nose and mouth of a portrait.
_MIN_FACE_WIDTH = 48
_MIN_BRIGHTNESS, _MAX_BRIGHTNESS = 45, 230
_MIN_SHARPNESS = 1.9  # Sharp webcam faces measure 2.2 to 3, and motion-blurred ones 1.8.
_PORTRAIT_FACE_WIDTH = 80
_MAX_FRONTAL_YAW = 0.28
_MIN_RELATIVE_QUALITY = 0.6
_FULL_DETECTION_SCORE = 0.9  # A hand over the face lowers the score, and raises the sharpness.


@dataclass(frozen=True, eq=False)
class FaceSample:
    """One aligned face from a video.

    Attributes
    ----------
    face : Face
    descriptor : ndarray
        The face's unit vector under the `SimilarityModel`.
    quality : float
        From 0 to 1; higher for a sharp, large, frontal face. 0 if it must not be enrolled.
    defect : str
        Advice on the face's main defect, or "".
    is_frontal : bool
    """

    face: Face
    descriptor: Array
    quality: float
    defect: str
    is_frontal: bool


def compute_sharpness(gray: Array) -> float:
    """Return the ratio of fine to coarse curvature along the weaker axis of a gray portrait."""
    image = gray.astype(np.float32)
    fine, coarse = (cv2.GaussianBlur(image, (0, 0), sigma)[_FACE_CENTER] for sigma in (0.9, 2.2))
    return min(
        float(np.diff(fine, 2, axis).std() / (np.diff(coarse, 2, axis).std() + 1e-6))
        for axis in (0, 1)
    )


def estimate_yaw(landmarks: Array) -> float:
    """Return the nose's horizontal offset from the midline, in eye distances; 0 is frontal."""
    eye_axis = landmarks[1] - landmarks[0]
    midpoint = landmarks[[0, 1, 3, 4]].mean(axis=0)
    return float((landmarks[2] - midpoint) @ eye_axis / max(eye_axis @ eye_axis, 1e-6))


def create_sample(face: Face, descriptor: Array, detection: Detection) -> FaceSample:
    """Rate `face`, which was aligned from `detection`."""
    face_width = detection.box[2]
    gray = cv2.cvtColor(face.portrait, cv2.COLOR_RGB2GRAY)
    brightness = gray[_FACE_CENTER].mean()
    yaw = 0.0 if face.landmarks is None else abs(estimate_yaw(face.landmarks))
    is_frontal = yaw <= _MAX_FRONTAL_YAW
    if brightness < _MIN_BRIGHTNESS:
        return FaceSample(face, descriptor, 0, "Too dark: face a light", is_frontal)
    if brightness > _MAX_BRIGHTNESS:
        return FaceSample(face, descriptor, 0, "Too bright: turn from the light", is_frontal)
    sharpness, scale = compute_sharpness(gray), min(face_width / _PORTRAIT_FACE_WIDTH, 1)
    defect = ""
    if face_width < _MIN_FACE_WIDTH:
        defect = "Come closer"
    elif sharpness < _MIN_SHARPNESS:
        defect = "Blurred: move more slowly"
    quality = min(sharpness / (1.5 * _MIN_SHARPNESS), 1) * scale / (1 + (yaw / 0.5) ** 2)
    quality *= min(detection.score / _FULL_DETECTION_SCORE, 1) ** 6
    return FaceSample(face, descriptor, quality * (0.6 if defect else 1), defect, is_frontal)


def select_samples(
    samples: Sequence[FaceSample], count: int = MAX_SAMPLE_COUNT
) -> tuple[FaceSample, ...]:
    """Return up to `count` good and mutually different `samples` of one person, the best first."""
    samples = list({sample.face.digest: sample for sample in samples}.values())
    if len(samples) < 2:
        return tuple(samples)
    descriptors = np.array([sample.descriptor for sample in samples])
    distances = np.maximum(1 - descriptors @ descriptors.T, 0)
    qualities = np.array([sample.quality for sample in samples])
    candidates = qualities >= _MIN_RELATIVE_QUALITY * qualities.max()
    typical_distance = max(np.median(distances), 1e-6)
    selected: list[int] = []
    novelty = np.ones(len(samples))
    while candidates.any() and len(selected) < count:
        index = int(np.where(candidates, qualities * (0.25 + novelty), -1).argmax())
        selected.append(index)
        candidates[index] = False
        novelty = np.minimum(novelty, distances[index] / typical_distance)
    return tuple(samples[index] for index in selected)


def create_burst(samples: Sequence[FaceSample], source_name: str) -> list[Face]:
    """Return the usable faces of `samples` as one burst, which splits and thresholds count once.

    Raises
    ------
    WorkbenchError
        If every sample is too dark or too bright.
    """
    burst = f"burst-{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
    faces = [
        replace(sample.face, source=source_name, burst=burst)
        for sample in samples
        if sample.quality
    ]
    if not faces:
        raise WorkbenchError(f"The face in {source_name} is too dark or too bright to enrol.")
    return faces
