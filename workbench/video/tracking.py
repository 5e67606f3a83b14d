"""Following faces from frame to frame.

Three stages run at different rates. Template matching moves each box in every frame. The
detector searches the whole frame a few times a second. A track is sampled (aligned, embedded and
checked for liveness) when it begins, periodically, and as soon as its pixels change.

Any discontinuity, in the pixels or in a sample, hides the track and begins a new one. The new
track resumes a hidden one only if their samples agree: position alone never carries a name.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from workbench.detection.aligner import FaceAligner
from workbench.detection.detectors import Detection, compute_iou
from workbench.features.cache import FeatureCache
from workbench.recognition.open_set.similarity import SimilarityModel
from workbench.recognition.recognizer import Identification, Recognizer, clip_box
from workbench.utils.parallel import limit_blas_threads
from workbench.video.liveness import LivenessClassifier
from workbench.video.motion import TemplateMatcher
from workbench.video.samples import (
    GOOD_QUALITY,
    MAX_SAMPLE_COUNT,
    FaceSample,
    compute_descriptor,
    compute_link_margins,
    compute_live_probability,
    create_sample,
    identify_samples,
    judge_liveness,
    select_samples,
)
from workbench.video.sources import Frame

CONFIRMATION_SAMPLE_COUNT = 3
LOST_TIMEOUT = 3.0  # All times are seconds of the source's clock.
TURNED_TIMEOUT = 10.0  # Applies instead while the pixels of an undetected head stay in view.

_UNDETECTED_TIMEOUT = 1.0
_SEARCH_INTERVAL, _FAST_INTERVAL = 0.3, 0.09
_SAMPLE_INTERVAL, _STABLE_SAMPLE_INTERVAL = 0.45, 0.9
_MAX_SAMPLES_PER_FRAME = 4
_MAX_TRACK_COUNT = 100
_MIN_IOU = 0.3
_CACHE_BYTES = 2**24
# In impostor deviations: the most by which a profile or a covered face may miss the threshold.
_POOR_VIEW_TOLERANCE = 5.0
_GABOR_TOLERANCE = 4.0  # Within an unbroken track: Gabor features change with every expression.
_CERTAIN_PHOTO_PROBABILITY = 0.02

_track_ids = itertools.count(1)


@dataclass(frozen=True, eq=False)
class TrackedFace:
    """One track in one frame.

    Attributes
    ----------
    track_id : int
        Unique in the process.
    box : tuple of int
        Left, top, width and height.
    start : float
        The time of the track's first frame.
    is_confirmed : bool
        Whether there are enough samples to tell a name or "unknown".
    sample : FaceSample or None
        The latest sample.
    samples : tuple of FaceSample
        The best samples so far.
    identification : Identification or None
        From `samples`; None without a recognizer or before confirmation. The `Appearance` has the
        name to show, after corrections.
    merged_ids : frozenset of int
        Confirmed tracks that turned out to be this one.
    concurrent_ids : frozenset of int
        Tracks that were detected in one frame with this one, and so are other people.
    """

    track_id: int
    box: tuple[int, ...]
    start: float
    is_confirmed: bool = False
    sample: FaceSample | None = None
    samples: tuple[FaceSample, ...] = ()
    identification: Identification | None = None
    merged_ids: frozenset[int] = frozenset()
    concurrent_ids: frozenset[int] = frozenset()

    @property
    def name(self) -> str | None:
        return self.identification.name if self.identification else None

    @property
    def suggestion(self) -> str | None:
        return self.identification.suggestion if self.identification else None

    @property
    def is_live(self) -> bool | None:
        return judge_liveness(self.samples)


@dataclass(eq=False)
class _Track:
    detection: Detection
    matcher: TemplateMatcher
    start: float
    detected_at: float
    expires_at: float = math.inf
    track_id: int = field(default_factory=_track_ids.__next__)
    is_visible: bool = True
    sampled_at: float = -math.inf
    sample_count: int = 0
    sample: FaceSample | None = None
    samples: tuple[FaceSample, ...] = ()
    chain_end: tuple[FaceSample, ...] = ()  # The latest sample that matched with no tolerance.
    identification: Identification | None = None
    merged_ids: frozenset[int] = frozenset()
    concurrent_ids: frozenset[int] = frozenset()

    @property
    def is_confirmed(self) -> bool:
        return self.sample_count >= CONFIRMATION_SAMPLE_COUNT

    @property
    def name(self) -> str | None:
        return self.identification.name if self.identification else None

    def compute_overlap(self, detection: Detection) -> float:
        """Return the intersection over union with `detection`, or 0 if it is negligible."""
        iou = compute_iou(self.detection.box, detection.box)
        return iou if iou > _MIN_IOU else 0

    def set_detection(self, frame: Frame, detection: Detection) -> None:
        self.detection, self.detected_at = detection, frame.time
        self.matcher.set_box(frame.image, detection.box)

    def follow_motion(self, frame: Frame) -> None:
        offset = self.matcher.estimate_motion(frame.image)
        (left, top, width, height), landmarks = self.detection.box, self.detection.landmarks
        self.detection = replace(
            self.detection,
            box=(left + offset[0], top + offset[1], width, height),
            landmarks=None if landmarks is None else landmarks + offset,
        )

    def merge_track(self, other: _Track) -> None:
        """Take over the samples of `other`, and the id and name of whichever began first."""
        first, second = sorted((other, self), key=lambda track: track.track_id)
        if second.is_confirmed:
            self.merged_ids |= {second.track_id}
        self.merged_ids |= other.merged_ids
        self.concurrent_ids |= other.concurrent_ids
        self.track_id, self.start, self.chain_end = first.track_id, first.start, first.chain_end
        self.identification = first.identification if first.name else second.identification
        self.sample_count += other.sample_count
        self.samples = select_samples((*other.samples, *self.samples))

    def create_tracked_face(self, frame: Frame) -> TrackedFace:
        return TrackedFace(
            self.track_id,
            clip_box(self.detection.box, (frame.image.shape[1], frame.image.shape[0])),
            self.start,
            self.is_confirmed,
            self.sample,
            self.samples,
            self.identification,
            self.merged_ids,
            self.concurrent_ids,
        )


def _has_liveness_changed(earlier: Sequence[FaceSample], later: Sequence[FaceSample]) -> bool:
    """Return whether a photo was replaced by its person, or the reverse."""
    was_live, probability = judge_liveness(earlier), compute_live_probability(later)
    if was_live is None or probability is None:
        return False
    return probability < _CERTAIN_PHOTO_PROBABILITY if was_live else bool(judge_liveness(later))


class FaceTracker:
    """Turns consecutive frames into tracked and named faces. Use it from one thread.

    Parameters
    ----------
    aligner : FaceAligner
    similarity_model : SimilarityModel
    recognizer : Recognizer, optional
        Without one, faces are tracked but not named.

    Attributes
    ----------
    liveness_classifier : LivenessClassifier or None
        Without one, `is_live` is None.
    focus_id : int or None
        A track to sample at the highest rate, for enrolment.
    notices : tuple of str
        Sentences on a network that is not available.
    """

    def __init__(
        self,
        aligner: FaceAligner,
        similarity_model: SimilarityModel,
        recognizer: Recognizer | None = None,
    ) -> None:
        self.aligner, self.similarity_model, self.recognizer = aligner, similarity_model, recognizer
        self.liveness_classifier: LivenessClassifier | None = None
        self.focus_id: int | None = None
        self.notices: tuple[str, ...] = ()
        self._cache = FeatureCache(_CACHE_BYTES)  # Holds the features of the best samples.
        self._tracks: list[_Track] = []
        self._time = self._searched_at = -math.inf

    @property
    def track_ids(self) -> set[int]:
        """The tracks that are visible, or hidden so recently that they may be resumed."""
        return {track.track_id for track in self._tracks}

    def reset(self) -> None:
        """End every track."""
        self._tracks, self._searched_at = [], -math.inf

    def set_recognizer(self, recognizer: Recognizer | None) -> None:
        """Name the current tracks with `recognizer`."""
        if recognizer is not self.recognizer:
            self.recognizer = recognizer
            for track in self._tracks:
                self._identify_track(track)

    @limit_blas_threads()  # Idle BLAS threads spin, and would take the detector's cores.
    def process_frame(self, frame: Frame) -> list[TrackedFace]:
        """Return the faces in `frame`, the largest first."""
        if not 0 <= frame.time - self._time <= TURNED_TIMEOUT:
            self.reset()
        self._time = frame.time
        self._follow_tracks(frame)
        if self._is_search_due():
            self._search_frame(frame)
        due = [
            track for track in self._get_visible_tracks() if self._get_due_time(track) <= self._time
        ]
        for track in sorted(due, key=self._get_due_time)[:_MAX_SAMPLES_PER_FRAME]:
            self._sample_track(frame, track)
        self._expire_tracks()
        faces = [track.create_tracked_face(frame) for track in self._get_visible_tracks()]
        return sorted(faces, key=lambda face: -face.box[2] * face.box[3])

    def _get_visible_tracks(self) -> list[_Track]:
        return [track for track in self._tracks if track.is_visible]

    def _start_track(self, frame: Frame, detection: Detection) -> _Track:
        matcher = TemplateMatcher(frame.image, detection.box)
        self._tracks.append(_Track(detection, matcher, frame.time, frame.time))
        return self._tracks[-1]

    def _is_position_free(self, detection: Detection) -> bool:
        tracks = self._get_visible_tracks()
        return len(tracks) < _MAX_TRACK_COUNT and not any(
            t.compute_overlap(detection) for t in tracks
        )

    def _follow_tracks(self, frame: Frame) -> None:
        interrupted = []
        for track in self._tracks:
            if not track.matcher.is_lost:
                track.follow_motion(frame)
            if not track.matcher.is_lost:
                track.expires_at = frame.time + LOST_TIMEOUT
            if track.is_visible and not track.matcher.is_continuous:
                track.is_visible = False
                track.expires_at = frame.time + LOST_TIMEOUT
                interrupted.append(track.detection)
        for previous in interrupted:
            detection = self.aligner.detector.track_face(frame.image, previous)
            if detection and self._is_position_free(detection):
                self._start_track(frame, detection)

    def _is_search_due(self) -> bool:
        is_face_missing = not self._get_visible_tracks() or any(
            not track.is_visible and self._time - track.detected_at < _UNDETECTED_TIMEOUT
            for track in self._tracks
        )
        interval = _FAST_INTERVAL if is_face_missing else _SEARCH_INTERVAL
        return self._time - self._searched_at >= interval

    def _search_frame(self, frame: Frame) -> None:
        self._searched_at = frame.time
        unmatched, detected = self._get_visible_tracks(), []
        for detection in self.aligner.detect_in_frame(frame.image, refine=False):
            track = max(unmatched, key=lambda each: each.compute_overlap(detection), default=None)
            if track and track.compute_overlap(detection):
                unmatched.remove(track)
                track.set_detection(frame, detection)
                detected.append(track)
            elif self._is_position_free(detection):
                detected.append(self._start_track(frame, detection))
        detected_ids = {track.track_id for track in detected}
        for track in detected:
            if new_ids := detected_ids - {track.track_id} - track.concurrent_ids:
                track.concurrent_ids |= new_ids
        for track in unmatched:
            # Where two people cross, both templates can settle on the one in front.
            track.is_visible = not any(other.compute_overlap(track.detection) for other in detected)

    def _get_due_time(self, track: _Track) -> float:
        """Return when to sample `track`. New tracks come first, the least sampled of them first."""
        if not track.is_confirmed:
            return track.sample_count - CONFIRMATION_SAMPLE_COUNT
        if track.matcher.has_changed or track.track_id == self.focus_id:
            return track.sampled_at + _FAST_INTERVAL
        is_stable = len(track.samples) == MAX_SAMPLE_COUNT
        return track.sampled_at + (_STABLE_SAMPLE_INTERVAL if is_stable else _SAMPLE_INTERVAL)

    def _sample_track(self, frame: Frame, track: _Track) -> None:
        track.sampled_at, image = frame.time, frame.image
        detection = self.aligner.detector.track_face(image, track.detection)
        if detection:
            track.set_detection(frame, detection)
        track.matcher.set_keyframe()
        if detection is None:
            return
        face = self.aligner.align_face(image, detection)
        descriptor = self.similarity_model.embed_faces([face], self._cache)[0]
        sample = create_sample(image, detection, face, descriptor)
        if classifier := self.liveness_classifier:
            probability = classifier.compute_probability(image, detection.box)
            sample = replace(sample, live_probability=probability)
        if track.samples and (
            _has_liveness_changed(track.samples, [sample])
            or not self._is_same_face(track, [sample], support=1)
        ):
            track.is_visible = False
            track = self._start_track(frame, detection)
        track.sample, track.sampled_at = sample, frame.time
        track.sample_count += 1
        track.samples = select_samples((*track.samples, sample))
        track.chain_end = track.chain_end or (sample,)
        self._identify_track(track)
        self._merge_hidden_tracks(track)
        if self._is_match(track.chain_end, [sample]) or self._is_match(track.samples, [sample]):
            track.chain_end = (sample,)

    def _merge_hidden_tracks(self, track: _Track) -> None:
        for hidden in sorted(self._tracks, key=lambda each: each.start):
            if not hidden.is_visible and hidden.samples and self._can_merge(hidden, track):
                self._tracks.remove(hidden)
                previous_ids = {track.track_id, hidden.track_id}
                track.merge_track(hidden)
                self._identify_track(track)
                for other in self._tracks:
                    if other.concurrent_ids & previous_ids:
                        other.concurrent_ids = other.concurrent_ids - previous_ids | {
                            track.track_id
                        }

    def _identify_track(self, track: _Track) -> None:
        track.identification = (
            identify_samples(self.recognizer, track.samples, self._cache, track.name)
            if self.recognizer and track.is_confirmed
            else None
        )

    def _is_match(
        self, first: Sequence[FaceSample], second: Sequence[FaceSample], tolerance: float = 0
    ) -> bool:
        descriptors = [compute_descriptor(first)], compute_descriptor(second)
        return compute_link_margins(self.similarity_model, *descriptors)[0] + tolerance > 0

    def _is_same_face(self, track: _Track, samples: Sequence[FaceSample], support: int) -> bool:
        """Return whether `samples` show the face of `track`, allowing for a poor view.

        `support` counts the other evidence. A chain of matching samples adds one to it.
        """
        support += self._is_match(track.chain_end, samples)
        worse, better = sorted((track.samples[0].quality, samples[0].quality))
        tolerance = support * _POOR_VIEW_TOLERANCE * (1 - worse / max(better, GOOD_QUALITY)) ** 2
        if track.is_visible and not self.similarity_model.uses_embedding:
            tolerance += _GABOR_TOLERANCE
        return self._is_match(track.samples, samples, tolerance)

    def _can_merge(self, hidden: _Track, track: _Track) -> bool:
        """Return whether the `hidden` track has the name or the face of `track`."""
        if hidden.track_id in track.concurrent_ids:
            return False
        if _has_liveness_changed(hidden.samples, track.samples):
            return False
        if hidden.name and track.name:
            return hidden.name == track.name
        support = 0
        if hidden.compute_overlap(track.detection):
            # Either the face has turned away, or `hidden` saw it turned away or covered.
            is_worse = track.samples[0].quality < hidden.samples[0].quality
            support = 2 if hidden.start > track.start else int(is_worse or not hidden.name)
        return self._is_same_face(hidden, track.samples, support)

    def _expire_tracks(self) -> None:
        for track in self._tracks:
            timeout = _UNDETECTED_TIMEOUT if track.is_confirmed else _SEARCH_INTERVAL
            if self._time - track.detected_at > timeout:
                track.is_visible = False
        self._tracks = [
            track
            for track in self._tracks
            if track.is_visible
            or (
                track.samples
                and self._time <= min(track.expires_at, track.detected_at + TURNED_TIMEOUT)
            )
        ]
