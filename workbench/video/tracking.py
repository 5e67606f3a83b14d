"""Following faces from frame to frame, and pooling their scores.

Three stages run at different rates. Template matching moves each box in every frame. The
detector searches the whole frame a few times a second. A track is sampled (aligned, embedded
and scored) when it begins, periodically, and as soon as its pixels change. When template
matching fails, a new track begins, and it takes over a lost track only if their descriptors
agree: position alone never carries a name.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from workbench.detection.aligner import FaceAligner
from workbench.detection.detectors import Detection, compute_iou
from workbench.detection.face import Face
from workbench.features.cache import FeatureCache
from workbench.recognition.open_set.similarity import SimilarityModel
from workbench.recognition.recognizer import Identification, MatchScores, Recognizer, clip_box
from workbench.utils.arrays import Array
from workbench.utils.parallel import limit_blas_threads
from workbench.video.motion import TemplateMatcher
from workbench.video.samples import FaceSample, create_sample, select_samples
from workbench.video.sources import Frame

CONFIRMATION_SAMPLE_COUNT = 3
LOST_TIMEOUT = 3.0  # All times are seconds of the source's clock.

_MAX_FRAME_GAP = 10.0
_UNDETECTED_TIMEOUT = 1.0
_REPLACEMENT_DURATION = 0.75  # Another face that stays this long is no passing occlusion.
_SEARCH_INTERVAL, _FAST_INTERVAL = 0.3, 0.09
_SAMPLE_INTERVAL, _STABLE_SAMPLE_INTERVAL, _STABLE_SAMPLE_COUNT = 0.29, 0.75, 12
_MAX_SAMPLES_PER_FRAME = 4
_MAX_TRACK_COUNT = 100
_POOLED_SAMPLE_COUNT = 8
_MIN_IOU = 0.3
# Consecutive frames of a face correlate above 0.9, and two people in one spot at about 0.5.
_MIN_FRAME_CORRELATION = 0.8
_MAX_CORRELATION_DROP = 0.1  # Lookalikes can pass the minimum, but only with a sudden drop.
_MIN_KEYFRAME_CORRELATION = 0.7
# Fractions of the range from the mean impostor score to the verifier's threshold. An impostor on
# video gets many attempts, so a name is harder to gain than in a photo, and then easier to keep.
_GAIN_LEVEL, _KEEP_LEVEL, _CONTRADICTION_LEVEL = 1.02, 0.8, 0.5
# The `SimilarityThresholds`, as fractions of the range from the mean impostor similarity to 1.
# Gabor features change more with expression and pose than an embedding does.
_EMBEDDING_LEVELS, _GABOR_LEVELS = (0.2, 0.35, 0.55, 0.65), (0.05, 0.1, 0.45, 0.55)
_CACHE_BYTES = 2**20

_track_ids = itertools.count(1)


@dataclass(frozen=True)
class SimilarityThresholds:
    """Descriptor similarities that decide whether two faces from one camera are one person.

    Attributes
    ----------
    occluded : float
        Reached by a partly covered view of the same face.
    continuous : float
        Enough while the box has been followed without a break.
    same_person : float
        Enough between the mean descriptors of two tracks. Lookalikes at one camera exceed the
        threshold that would do for photos.
    same_view : float
        Enough for one sample, with no other evidence.
    """

    occluded: float
    continuous: float
    same_person: float
    same_view: float

    @classmethod
    def from_model(cls, model: SimilarityModel) -> SimilarityThresholds:
        """Place the thresholds between the model's mean impostor similarity and 1."""
        mean = model.statistics.mean
        levels = _EMBEDDING_LEVELS if model.uses_embedding else _GABOR_LEVELS
        return cls(*(mean + level * (1 - mean) for level in levels))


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
    descriptor : ndarray or None
        The mean descriptor of the samples.
    identification : Identification or None
        From the pooled scores; None without a recognizer or before confirmation.
    features : ndarray or None
        The latest sample in the method's feature space.
    merged_ids : tuple of int
        Tracks that turned out to be this one.
    """

    track_id: int
    box: tuple[int, ...]
    start: float
    is_confirmed: bool = False
    sample: FaceSample | None = None
    samples: tuple[FaceSample, ...] = ()
    descriptor: Array | None = None
    identification: Identification | None = None
    features: Array | None = None
    merged_ids: tuple[int, ...] = ()

    @property
    def name(self) -> str | None:
        return self.identification.name if self.identification else None

    @property
    def score(self) -> float:
        return self.identification.score if self.identification else 0.0


@dataclass(eq=False)
class _Track:
    detection: Detection
    matcher: TemplateMatcher
    start: float
    detected_at: float
    track_id: int = field(default_factory=_track_ids.__next__)
    is_visible: bool = True
    sampled_at: float = -math.inf
    verified_at: float = -math.inf
    is_uncertain: bool = False
    has_jumped: bool = False
    correlation: float = 0
    sample_count: int = 0
    sample: FaceSample | None = None
    samples: tuple[FaceSample, ...] = ()
    descriptor: Array | None = None
    scores: MatchScores | None = None
    score_weight: float = 0
    identification: Identification | None = None
    name: str | None = None
    merged_ids: tuple[int, ...] = ()

    @property
    def is_confirmed(self) -> bool:
        return self.sample_count >= CONFIRMATION_SAMPLE_COUNT

    def overlaps(self, other: _Track) -> bool:
        return compute_iou(self.detection.box, other.detection.box) > _MIN_IOU

    def set_detection(self, frame: Frame, detection: Detection) -> None:
        self.detection, self.detected_at = detection, frame.time
        self.matcher.set_box(frame.image, detection.box)

    def follow_motion(self, frame: Frame) -> bool:
        """Move the box to `frame`; return whether the pixels continue those of the last frame."""
        offset, correlation = self.matcher.estimate_motion(frame.image)
        if correlation < _MIN_FRAME_CORRELATION:
            return False
        self.has_jumped |= correlation < self.correlation - _MAX_CORRELATION_DROP
        self.correlation += (
            0.3 * (correlation - self.correlation) if self.correlation else correlation
        )
        (left, top, width, height), landmarks = self.detection.box, self.detection.landmarks
        self.detection = replace(
            self.detection,
            box=(left + offset[0], top + offset[1], width, height),
            landmarks=None if landmarks is None else landmarks + offset,
        )
        return True

    def compute_similarity(self, descriptor: Array) -> float:
        """Return the similarity to the mean descriptor or, if higher, to the latest sample."""
        if self.descriptor is None or self.sample is None:
            return -math.inf
        return float(max(self.descriptor @ descriptor, self.sample.descriptor @ descriptor))

    def add_descriptor(self, descriptor: Array, sample_count: int = 1) -> None:
        self.sample_count += sample_count
        share = sample_count / min(self.sample_count, sample_count + 4 * _POOLED_SAMPLE_COUNT)
        previous = descriptor if self.descriptor is None else self.descriptor
        self.descriptor = previous + share * (descriptor - previous)

    def add_scores(self, scores: MatchScores, weight: float) -> MatchScores:
        self.score_weight = min(self.score_weight + weight, _POOLED_SAMPLE_COUNT)
        pooled, share = self.scores or scores, weight / self.score_weight
        self.scores = replace(
            scores,
            ranking=pooled.ranking + share * (scores.ranking - pooled.ranking),
            scores=pooled.scores + share * (scores.scores - pooled.scores),
        )
        return self.scores

    def merge_earlier(self, earlier: _Track) -> None:
        """Continue `earlier`. Its scores are dropped, so that its name must be confirmed."""
        assert earlier.descriptor is not None
        self.add_descriptor(earlier.descriptor, earlier.sample_count)
        self.merged_ids = (*earlier.merged_ids, *self.merged_ids, self.track_id)[-8:]
        self.track_id, self.start = earlier.track_id, earlier.start
        self.samples = select_samples((*earlier.samples, *self.samples))
        self.name = self.name or earlier.name


def _compute_margin(recognizer: Recognizer, level: float) -> float:
    return (1 - level) * (recognizer.threshold - recognizer.verifier.statistics.mean)


def identify_pooled_scores(
    recognizer: Recognizer, scores: MatchScores, face: Face, current_name: str | None
) -> Identification:
    """Decide on the mean `scores` of several frames, with hysteresis for `current_name`."""
    if current_name:
        margin = _compute_margin(recognizer, _KEEP_LEVEL)
        identification = recognizer.identify_face(scores, face, (), margin)
        if identification.name == current_name:
            return identification
    return recognizer.identify_face(scores, face, (), _compute_margin(recognizer, _GAIN_LEVEL))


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
    focus_id : int or None
        A track to sample at the highest rate, for enrolment.
    """

    def __init__(
        self,
        aligner: FaceAligner,
        similarity_model: SimilarityModel,
        recognizer: Recognizer | None = None,
    ) -> None:
        self.aligner, self.recognizer = aligner, recognizer
        self.thresholds = SimilarityThresholds.from_model(similarity_model)
        self.focus_id: int | None = None
        self.similarity_model = similarity_model
        self._cache = FeatureCache(_CACHE_BYTES)  # Shares one embedding between both models.
        self._tracks: list[_Track] = []
        self._time = self._searched_at = -math.inf

    @property
    def track_ids(self) -> set[int]:
        """The tracks that are visible, or lost so recently that they may continue."""
        return {track.track_id for track in self._tracks}

    def reset(self) -> None:
        """End every track."""
        self._tracks, self._searched_at = [], -math.inf

    def set_recognizer(self, recognizer: Recognizer | None) -> None:
        """Name the current tracks with `recognizer` from the next frame on."""
        if recognizer is self.recognizer:
            return
        self.recognizer = recognizer
        for track in self._tracks:
            track.scores, track.score_weight, track.identification = None, 0, None
            if recognizer and track.is_visible and track.sample:
                faces = [sample.face for sample in (*track.samples[:2], track.sample)]
                for scores in recognizer.score_faces(faces, self._cache):
                    track.add_scores(scores, 1)
                self._identify_track(track)

    @limit_blas_threads()  # Idle BLAS threads spin, and would take the detector's cores.
    def process_frame(self, frame: Frame) -> list[TrackedFace]:
        """Return the faces in `frame`, the largest first."""
        if not 0 <= frame.time - self._time <= _MAX_FRAME_GAP:
            self.reset()
        self._time = frame.time
        self._follow_tracks(frame)
        if self._is_search_due():
            self._search_frame(frame)
        self._sample_tracks(frame)
        self._remove_ended_tracks()
        faces = [_create_tracked_face(track, frame) for track in self._get_visible_tracks()]
        return sorted(faces, key=lambda face: -face.box[2] * face.box[3])

    def _get_visible_tracks(self) -> list[_Track]:
        return [track for track in self._tracks if track.is_visible]

    def _start_track(self, frame: Frame, detection: Detection) -> _Track:
        matcher = TemplateMatcher(frame.image, detection.box)
        self._tracks.append(_Track(detection, matcher, frame.time, frame.time))
        return self._tracks[-1]

    def _follow_tracks(self, frame: Frame) -> None:
        broken = [track for track in self._get_visible_tracks() if not track.follow_motion(frame)]
        for track in broken:
            track.is_visible = False
        previous = [track.detection for track in broken]
        for detection in filter(None, self.aligner.refine_detections(frame.image, previous)):
            boxes = (other.detection.box for other in self._get_visible_tracks())
            if all(compute_iou(detection.box, box) <= _MIN_IOU for box in boxes):
                self._start_track(frame, detection)

    def _is_search_due(self) -> bool:
        is_face_missing = not self._get_visible_tracks() or any(
            not track.is_visible and self._time - track.detected_at < _SEARCH_INTERVAL
            for track in self._tracks
        )
        interval = _FAST_INTERVAL if is_face_missing else _SEARCH_INTERVAL
        return self._time - self._searched_at >= interval

    def _search_frame(self, frame: Frame) -> None:
        self._searched_at = frame.time
        unmatched = self._get_visible_tracks()
        for detection in self.aligner.detect_in_frame(frame.image, refine=False):
            overlapping = [
                track
                for track in self._get_visible_tracks()
                if compute_iou(detection.box, track.detection.box) > _MIN_IOU
            ]
            candidates = [track for track in overlapping if track in unmatched]
            if candidates:
                track = max(candidates, key=lambda t: compute_iou(detection.box, t.detection.box))
                unmatched.remove(track)
                track.set_detection(frame, detection)
            elif not overlapping and len(self._tracks) < _MAX_TRACK_COUNT:
                self._start_track(frame, detection)
        for track in unmatched:
            # Where two people cross, both templates can settle on the one in front.
            others = (other for other in self._get_visible_tracks() if other is not track)
            if any(track.overlaps(other) for other in others):
                track.is_visible = False

    def _get_sample_delay(self, track: _Track) -> float:
        """Return the time until `track` is due for a sample; negative if it is overdue."""
        if not track.is_confirmed:
            return track.sample_count - 1000.0
        if track.has_jumped and not track.is_uncertain:
            return -100.0
        interval = _SAMPLE_INTERVAL
        if track.matcher.keyframe_correlation < _MIN_KEYFRAME_CORRELATION:
            interval = 0
        elif track.is_uncertain or track.track_id == self.focus_id:
            interval = _FAST_INTERVAL
        elif track.sample_count >= _STABLE_SAMPLE_COUNT:
            interval = _STABLE_SAMPLE_INTERVAL
        return track.sampled_at + interval - self._time

    def _sample_tracks(self, frame: Frame) -> None:
        due = [track for track in self._get_visible_tracks() if self._get_sample_delay(track) <= 0]
        tracks, faces = [], []
        for track in sorted(due, key=self._get_sample_delay)[:_MAX_SAMPLES_PER_FRAME]:
            track.sampled_at = frame.time
            if face := self._align_track(frame, track):
                tracks.append(track)
                faces.append(face)
            else:
                track.is_uncertain = True
            track.matcher.set_keyframe()
        if not faces:
            return
        descriptors = self.similarity_model.embed_faces(faces, self._cache)
        all_scores: Sequence[MatchScores | None] = (
            self.recognizer.score_faces(faces, self._cache)
            if self.recognizer
            else [None] * len(faces)
        )
        for track, face, descriptor, scores in zip(
            tracks, faces, descriptors, all_scores, strict=True
        ):
            sample = create_sample(face, descriptor, track.detection)
            self._add_sample(frame, track, sample, scores)

    def _align_track(self, frame: Frame, track: _Track) -> Face | None:
        (detection,) = self.aligner.refine_detections(frame.image, [track.detection])
        if detection is None:
            return None
        track.set_detection(frame, detection)
        return self.aligner.align_face(frame.image, track.detection)

    def _add_sample(
        self, frame: Frame, track: _Track, sample: FaceSample, scores: MatchScores | None
    ) -> None:
        similarity = 1.0 if track.descriptor is None else track.descriptor @ sample.descriptor
        track.is_uncertain = similarity < self.thresholds.same_person
        is_other_face = similarity < self.thresholds.continuous
        if track.has_jumped and track.sample:
            is_other_face |= (
                track.compute_similarity(sample.descriptor) < self.thresholds.same_person
            )
        if is_other_face:
            is_recent = frame.time - track.verified_at < LOST_TIMEOUT
            if not sample.is_frontal and is_recent and not track.has_jumped:
                return  # A profile matches nobody, so it contradicts nothing.
            track.is_visible, track.detected_at = False, track.verified_at
            track = self._start_track(frame, track.detection)
            track.sampled_at = frame.time
        track.sample, track.verified_at, track.has_jumped = sample, frame.time, False
        track.add_descriptor(sample.descriptor)
        if not track.is_uncertain:
            track.samples = select_samples((*track.samples, sample))
        if scores:
            if sample.is_frontal and self._contradicts_name(track, scores):
                track.scores, track.score_weight = None, 0
            track.add_scores(scores, 1 if sample.is_frontal and not track.is_uncertain else 0.25)
        self._identify_track(track)
        if self._resume_lost_track(track, sample):
            self._identify_track(track)

    def _contradicts_name(self, track: _Track, scores: MatchScores) -> bool:
        """One person can move in front of another with no break in the track."""
        recognizer = self.recognizer
        if recognizer is None or not track.name or track.name not in recognizer.people:
            return False
        min_score = recognizer.threshold - _compute_margin(recognizer, _CONTRADICTION_LEVEL)
        return bool(scores.scores[recognizer.people.index(track.name)] < min_score)

    def _identify_track(self, track: _Track) -> None:
        if self.recognizer and track.scores and track.sample and track.is_confirmed:
            track.identification = identify_pooled_scores(
                self.recognizer, track.scores, track.sample.face, track.name
            )
            track.name = track.identification.name or track.name

    def _resume_lost_track(self, track: _Track, sample: FaceSample) -> bool:
        lost_tracks = [
            other
            for other in self._tracks
            if not other.is_visible and other.sample and other.verified_at <= track.start
        ]
        name = track.identification.name if track.identification else None
        matches = [
            other
            for other in lost_tracks
            if other.compute_similarity(sample.descriptor) >= self.thresholds.same_view
            or (name and other.name == name)
        ]
        for earlier in sorted(matches, key=lambda other: -other.start):
            track.merge_earlier(earlier)
            self._tracks.remove(earlier)
        for other in lost_tracks if matches else ():
            # What the detector found during the gap was this face, partly covered.
            if (
                other not in matches
                and other.start > track.start
                and not other.name
                and other.overlaps(track)
                and other.compute_similarity(sample.descriptor) >= self.thresholds.occluded
            ):
                track.merged_ids += (other.track_id,)
                self._tracks.remove(other)
        return bool(matches)

    def _remove_ended_tracks(self) -> None:
        for track in self._tracks:
            timeout = _UNDETECTED_TIMEOUT if track.is_confirmed else _SEARCH_INTERVAL
            if self._time - track.detected_at > timeout:
                track.is_visible = False
        visible_tracks = self._get_visible_tracks()
        self._tracks = [
            track
            for track in self._tracks
            if track.is_visible or self._may_resume(track, visible_tracks)
        ]

    def _may_resume(self, track: _Track, visible_tracks: list[_Track]) -> bool:
        if track.sample is None or self._time - track.detected_at > LOST_TIMEOUT:
            return False
        return not any(
            other.descriptor is not None
            and other.start >= track.verified_at
            and self._time - other.start >= _REPLACEMENT_DURATION
            and other.overlaps(track)
            and (
                other.name not in (None, track.name)
                or track.compute_similarity(other.descriptor) < self.thresholds.continuous
            )
            for other in visible_tracks
        )


def _create_tracked_face(track: _Track, frame: Frame) -> TrackedFace:
    height, width = frame.image.shape[:2]
    return TrackedFace(
        track.track_id,
        clip_box(track.detection.box, (width, height)),
        track.start,
        track.is_confirmed,
        track.sample,
        track.samples,
        track.descriptor,
        track.identification,
        track.scores.features if track.scores else None,
        track.merged_ids,
    )
