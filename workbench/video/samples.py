"""Samples of a tracked face: their quality, the selection of the best, and what those show.

Every decision on a track is a function of its best samples. So a distant or turned face never
outweighs a good view, and an appearance that is scored again gets the answer that its track got.
"""

import secrets
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import cv2
import numpy as np

from workbench.detection.detectors import MIN_FACE_SIZE, Detection
from workbench.detection.face import Face
from workbench.features.cache import FeatureCache
from workbench.recognition.open_set.similarity import SimilarityModel
from workbench.recognition.recognizer import Identification, MatchScores, Recognizer, clip_box
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError

MAX_SAMPLE_COUNT = 10
GOOD_QUALITY = 0.5

_SCORED_SAMPLE_COUNT = 5
_FACE_CENTER = slice(36, 100), slice(18, 74)  # The eyes, nose and mouth of a portrait.
_MIN_GOOD_WIDTH, _PORTRAIT_FACE_WIDTH = 48, 80
_MIN_BRIGHTNESS, _MAX_BRIGHTNESS = 45, 230
_MIN_SHARPNESS = 1.9  # Sharp webcam faces measure 2.2 to 3, and motion-blurred ones 1.8.
_FULL_DETECTION_SCORE = 0.9  # A hand over the face lowers the score, and raises the sharpness.
_MIN_RELATIVE_QUALITY = 0.6
_LINK_MARGIN = 0.5  # In impostor deviations: lookalikes at one camera pass the photos' threshold.
_MIN_LIVE_PROBABILITY = 0.1  # Prints measure about 0.01 at most, and people 0.4 at least.


@dataclass(frozen=True, eq=False)
class FaceSample:
    """One aligned face from a video.

    Attributes
    ----------
    face : Face
    descriptor : ndarray
        The face's unit vector under the `SimilarityModel`.
    box : tuple of int
        Left, top, width and height in its frame.
    quality : float
        Above 0 and at most 1; higher for a large, sharp, frontal face.
    defect : str
        Advice on the face's main defect, or "".
    can_enroll : bool
        False if the face is too dark, too bright or too small.
    live_probability : float or None
        From the `LivenessClassifier`.
    """

    face: Face
    descriptor: Array
    box: tuple[int, ...]
    quality: float = 1
    defect: str = ""
    can_enroll: bool = True
    live_probability: float | None = None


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


def create_sample(image: Array, detection: Detection, face: Face, descriptor: Array) -> FaceSample:
    """Rate `face`, which was aligned from `detection` in `image`."""
    box = clip_box(detection.box, (image.shape[1], image.shape[0]))
    gray = cv2.cvtColor(face.portrait, cv2.COLOR_RGB2GRAY)
    width, brightness, sharpness = box[2], gray[_FACE_CENTER].mean(), compute_sharpness(gray)
    defects = {
        "Too dark: face a light": brightness < _MIN_BRIGHTNESS,
        "Too bright: turn from the light": brightness > _MAX_BRIGHTNESS,
        "Come closer": width < _MIN_GOOD_WIDTH,
        "Blurred: move more slowly": sharpness < _MIN_SHARPNESS,
    }
    can_enroll = _MIN_BRIGHTNESS <= brightness <= _MAX_BRIGHTNESS and not detection.is_too_small
    yaw = 0 if face.landmarks is None else estimate_yaw(face.landmarks)
    quality = (
        min(width / _PORTRAIT_FACE_WIDTH, 1)
        * min(sharpness / (1.5 * _MIN_SHARPNESS), 1)
        * min(detection.score / _FULL_DETECTION_SCORE, 1) ** 6
        * (1 if can_enroll else 0.25)
        / (1 + (yaw / 0.35) ** 2)
    )
    defect = next(filter(defects.get, defects), "")
    return FaceSample(face, descriptor, box, max(quality, 1e-3), defect, bool(can_enroll))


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


def _average_by_quality(values: Any, samples: Sequence[FaceSample]) -> Array:
    return np.average(values, 0, np.array([sample.quality for sample in samples], np.float32))


def compute_descriptor(samples: Sequence[FaceSample]) -> Array:
    """Return the mean descriptor of `samples`, weighted by quality and not normalized."""
    return _average_by_quality([sample.descriptor for sample in samples], samples)


def compute_link_margins(
    model: SimilarityModel, others: Sequence[Array], descriptor: Array
) -> Array:
    """Return by how many impostor deviations each of `others` passes as `descriptor`'s person."""
    scores = model.compute_scores(np.array(others), descriptor[None])[:, 0]
    return (scores - model.link_threshold) / model.deviation - _LINK_MARGIN


def compute_live_probability(samples: Sequence[FaceSample]) -> float | None:
    """Return the median probability of the `samples` that could be judged, if any."""
    values = [each.live_probability for each in samples if each.live_probability is not None]
    return statistics.median(values) if values else None


def judge_liveness(samples: Sequence[FaceSample]) -> bool | None:
    """Return whether `samples` show a person rather than a photo; None if they cannot tell."""
    probability = compute_live_probability(samples)
    return None if probability is None else probability >= _MIN_LIVE_PROBABILITY


def identify_samples(
    recognizer: Recognizer,
    samples: Sequence[FaceSample],
    cache: FeatureCache | None = None,
    current_name: str | None = None,
) -> Identification:
    """Decide on the mean scores of the first `samples` of one person, weighted by quality.

    Hysteresis: `current_name` is kept down to one impostor deviation below the threshold.
    """
    samples = samples[:_SCORED_SAMPLE_COUNT]
    all_scores = recognizer.score_faces([sample.face for sample in samples], cache)
    ranking, scores = _average_by_quality([(s.ranking, s.scores) for s in all_scores], samples)
    mean_scores = MatchScores(ranking, scores)
    face, box = samples[0].face, samples[0].box
    deviation = recognizer.verifier.similarity.deviation
    kept = recognizer.identify_face(mean_scores, face, box, deviation)
    if current_name and kept.name == current_name:
        return kept
    return recognizer.identify_face(mean_scores, face, box)


def create_burst(samples: Sequence[FaceSample], source_name: str) -> list[Face]:
    """Return the usable faces of `samples` as one burst, which splits count as one image.

    Raises
    ------
    WorkbenchError
        If no sample can be enrolled.
    """
    burst = f"burst-{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
    faces = [replace(s.face, source=source_name, burst=burst) for s in samples if s.can_enroll]
    if not faces:
        raise WorkbenchError(
            f"The face in {source_name} is too dark, too bright or too small (under "
            f"{MIN_FACE_SIZE} pixels) to enrol."
        )
    return faces
