"""Guided enrolment: a dozen sharp, well-lit and different views of one tracked face."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from workbench.recognition.open_set.similarity import SimilarityModel
from workbench.utils.arrays import Array
from workbench.video.samples import FaceSample, compute_descriptor, compute_link_margins
from workbench.video.tracking import TrackedFace

TARGET_SAMPLE_COUNT = 12
MIN_SAMPLE_COUNT = 3
DURATION = 10.0
PROMPTS = (
    "Look straight at the camera",
    "Turn a little to your left",
    "Turn a little to your right",
    "Lift your chin, then lower it",
    "Smile, or say something",
)

_SAMPLE_INTERVAL = 0.75
_MAX_FRAME_INTERVAL = 0.5
_MAX_COSINE = 0.97  # Above it, two samples are the same view.


@dataclass(frozen=True, eq=False)
class EnrollmentProgress:
    """`hint` says why the current view is not being captured; `fraction` runs from 0 to 1."""

    samples: tuple[FaceSample, ...] = ()
    track_id: int | None = None
    prompt: str = PROMPTS[0]
    hint: str = ""
    fraction: float = 0
    is_finished: bool = False


class GuidedEnrollment:
    """Follows the track `track_id`, or else the largest face.

    If the track ends, only a face that matches its `descriptor` continues the enrolment.
    """

    def __init__(self, track_id: int | None = None, descriptor: Array | None = None) -> None:
        self.progress = EnrollmentProgress(track_id=track_id)
        self._descriptor = descriptor
        self._elapsed, self._captured_at, self._previous_time = 0.0, -math.inf, math.inf

    def process_frame(
        self, faces: Sequence[TrackedFace], time: float, model: SimilarityModel
    ) -> EnrollmentProgress:
        """Capture the followed face if it is a good new view, and return the progress."""
        if self.progress.is_finished:
            return self.progress
        samples, track_id = self.progress.samples, self.progress.track_id
        face = self._find_followed_face(faces, model)
        hint = "Looking for your face"
        if face and face.sample:
            self._descriptor = compute_descriptor(face.samples)
            track_id, hint = face.track_id, face.sample.defect
            if samples:  # The clock runs only while the person is in view.
                self._elapsed += float(np.clip(time - self._previous_time, 0, _MAX_FRAME_INTERVAL))
            if not hint and self._elapsed - self._captured_at >= _SAMPLE_INTERVAL:
                hint = self._check_novelty(face, face.sample, model)
                if not hint:
                    samples, self._captured_at = (*samples, face.sample), self._elapsed
        self._previous_time = time
        fraction = max(len(samples) / TARGET_SAMPLE_COUNT, self._elapsed / DURATION)
        prompt = PROMPTS[int(fraction * len(PROMPTS)) % len(PROMPTS)]
        is_finished = fraction >= 1 and len(samples) >= MIN_SAMPLE_COUNT
        self.progress = EnrollmentProgress(
            samples, track_id, prompt, hint, min(fraction, 1), is_finished
        )
        return self.progress

    def _check_novelty(self, face: TrackedFace, sample: FaceSample, model: SimilarityModel) -> str:
        if compute_link_margins(model, [compute_descriptor(face.samples)], sample.descriptor) < 0:
            return "Turn back toward the camera"
        cosines = [other.descriptor @ sample.descriptor for other in self.progress.samples]
        return "Move your head a little more" if max(cosines, default=0) > _MAX_COSINE else ""

    def _find_followed_face(
        self, faces: Sequence[TrackedFace], model: SimilarityModel
    ) -> TrackedFace | None:
        track_id, reference = self.progress.track_id, self._descriptor
        faces = [face for face in faces if face.is_confirmed]
        for face in faces:
            if track_id is None or track_id in (face.track_id, *face.merged_ids):
                return face
        for face in faces:
            descriptor = compute_descriptor(face.samples)
            if (
                reference is not None
                and reference.shape == descriptor.shape
                and compute_link_margins(model, [reference], descriptor) > 0
            ):
                return face
        return None
