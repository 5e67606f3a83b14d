"""What the faces say about a reading: whether the images under a label look like one person."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench.datasets.sample import IMAGES_PER_PERSON, load_sample_dataset
from workbench.detection.aligner import AlignmentConfig, FaceAligner
from workbench.detection.face import Face
from workbench.features.base import FeatureExtractor
from workbench.features.cache import FeatureCache
from workbench.features.embedding import get_embedding_extractor
from workbench.features.extractors import GaborExtractor
from workbench.utils.arrays import Array, normalize_rows
from workbench.utils.downloads import DownloadError

_PAIR_COUNT = 16
_MAX_COMPARED_FACES = 24
_REFERENCE_PERSON_COUNT = 12
# The log odds of unanimous pairs. Gabor features also respond to lighting and pose.
_EMBEDDING_WEIGHT, _GABOR_WEIGHT = 8.0, 4.0

MATCH_SCORE = 0.42  # In the units of `FaceComparator`.

type Pairs = list[tuple[int, int]]


@dataclass(frozen=True)
class FaceComparator:
    """Scores pairs of faces that have the given `alignment`.

    A score is the cosine similarity, rescaled so that the sample database's impostor pairs
    average 0 and its genuine pairs 1. No constant therefore depends on one network.
    """

    extractor: FeatureExtractor
    alignment: AlignmentConfig
    cache: FeatureCache

    @classmethod
    def create(cls, alignment: AlignmentConfig, cache: FeatureCache) -> FaceComparator:
        """Use the embedding network if there is one, else Gabor features."""
        try:
            # Photos need the network for training anyway; ready-made crops need no download.
            extractor = get_embedding_extractor(download=not alignment.is_precropped)
        except DownloadError:
            return cls(GaborExtractor(), alignment, cache)
        return cls(extractor, alignment, cache)

    @property
    def is_reliable(self) -> bool:
        """Whether a low score shows that two faces are different people."""
        return self.extractor.is_embedding

    @cached_property
    def _reference(self) -> tuple[float, float]:
        """The mean impostor cosine, and its distance from the mean genuine cosine."""
        step = IMAGES_PER_PERSON // 2
        faces = load_sample_dataset().faces[: _REFERENCE_PERSON_COUNT * IMAGES_PER_PERSON : step]
        if not self.is_reliable and not self.alignment.is_precropped:
            faces = tuple(map(FaceAligner(self.alignment).realign_face, faces))
        cosines = self._embed(faces[::2]) @ self._embed(faces[1::2]).T
        impostor = float(cosines[~np.eye(len(cosines), dtype=bool)].mean())
        return impostor, max(float(np.diag(cosines).mean()) - impostor, 1e-6)

    def _embed(self, faces: Sequence[Face]) -> Array:
        return normalize_rows(self.cache.get_features(self.extractor, faces))

    def score_faces(self, first: Sequence[Face], second: Sequence[Face]) -> Array:
        """Return the rescaled similarity of each of `first` to each of `second`."""
        offset, scale = self._reference
        return (self._embed(first) @ self._embed(second).T - offset) / scale


def _compute_vote(scores: Array, boundary: float = MATCH_SCORE) -> float:
    """Return from -1, if all pairs score as impostors, to 1, if all score as one person."""
    return float(((scores - boundary) / 0.15).clip(-1, 1).mean())


def _compute_dominance(first: Array, second: Array) -> float:
    """Return from -1 to 1 how consistently `first` exceeds `second` (Cliff's delta)."""
    return float(np.sign(first[:, None] - second).mean())


def _count_equal(*keys: Array) -> Array:
    """Return for each row how many rows have the same value in all `keys`."""
    _, inverse, counts = np.unique(keys, axis=1, return_inverse=True, return_counts=True)
    return counts[inverse.ravel()]


class LabelEvidence:
    """Compares readings on a few pairs of faces, which are read as they are needed.

    Labels are arrays of integer codes, with -1 for an image that has none.
    """

    def __init__(
        self,
        read_face: Callable[[int], Face | None],
        alignment: AlignmentConfig,
        cache: FeatureCache,
    ) -> None:
        self._read_face = read_face
        self._faces: dict[int, Face | None] = {}
        self._cache = cache
        self.alignment = alignment
        self.fast_comparator = FaceComparator(GaborExtractor(), alignment, cache)

    @cached_property
    def best_comparator(self) -> FaceComparator:
        return FaceComparator.create(self.alignment, self._cache)

    def get_face(self, row: int) -> Face | None:
        if row not in self._faces:
            self._faces[row] = self._read_face(row)
        return self._faces[row]

    def _sample_pairs(self, rows: Array, equal: Sequence[Array], unequal: Array) -> Pairs:
        """Sample pairs of `rows` that agree in all of `equal` and differ in `unequal`."""
        keys = [np.zeros(len(rows), int), *(codes[rows] for codes in equal)]
        is_eligible = _count_equal(*keys) > _count_equal(*keys, unequal[rows])
        rng = np.random.default_rng(0)
        eligible = rng.permutation(rows[is_eligible])
        # Faces that are already read come first, so that further comparisons cost little.
        eligible = eligible[np.argsort(~np.isin(eligible, list(self._faces)), kind="stable")]
        pairs: Pairs = []
        for row in eligible[: 3 * _PAIR_COUNT].tolist():
            mask = unequal[eligible] != unequal[row]
            for codes in equal:
                mask &= codes[eligible] == codes[row]
            partners = eligible[mask]
            known = partners[np.isin(partners, list(self._faces))]
            partner = int(rng.choice(known if len(known) > 2 else partners))
            first, second = self.get_face(row), self.get_face(partner)
            if first and second and first.digest != second.digest:
                pairs.append((row, partner))
                if len(pairs) == _PAIR_COUNT:
                    break
        return pairs

    def _score_pairs(self, pairs: Pairs, comparator: FaceComparator) -> Array:
        first, second = (
            [face for row in side if (face := self._faces[row])]
            for side in zip(*pairs, strict=True)
        )
        return np.diag(comparator.score_faces(first, second))

    def _weigh_pairs(
        self, pairs: Pairs, genuine: Pairs, impostors: Pairs, comparator: FaceComparator
    ) -> float:
        """Return the log odds that `pairs` show one person each."""
        scores = self._score_pairs(pairs, comparator)
        if comparator.is_reliable:
            return _EMBEDDING_WEIGHT * _compute_vote(scores)
        # Gabor scores vary between databases, so this source's own pairs are the better reference.
        # A low score alone says little: one person's everyday photos score low too.
        if genuine and not impostors:
            dominance = _compute_dominance(self._score_pairs(genuine, comparator), scores)
            return _GABOR_WEIGHT * float(np.clip((0.3 - dominance) / 0.5, -1, 0.5))
        if not impostors:
            return max(_GABOR_WEIGHT * _compute_vote(scores, 0.3), -_GABOR_WEIGHT / 2)
        low = self._score_pairs(impostors, comparator)
        dominance = _compute_dominance(scores, low)
        if (
            genuine
            and _compute_dominance(high := self._score_pairs(genuine, comparator), low) > 0.8
        ):
            position = (scores.mean() - low.mean()) / (high.mean() - low.mean())
            return _GABOR_WEIGHT * float(np.clip((position - 0.4) / 0.3, -1, 1))
        return _GABOR_WEIGHT * float(np.clip((dominance - 0.2) / 0.6, -0.25, 1))

    def compare_labels(
        self, first: Array, second: Array, comparator: FaceComparator
    ) -> float | None:
        """Return the log odds that `first` rather than `second` holds the people.

        Only the pairs on which they disagree count; None if there are none.
        """
        rows = np.flatnonzero((first >= 0) & (second >= 0))
        if not len(rows):
            return None
        only_first = self._sample_pairs(rows, [first], second)
        only_second = self._sample_pairs(rows, [second], first)
        if only_first and only_second:
            scores = [self._score_pairs(pairs, comparator) for pairs in (only_first, only_second)]
            if comparator.is_reliable:
                return _EMBEDDING_WEIGHT * (_compute_vote(scores[0]) - _compute_vote(scores[1])) / 2
            dominance = _compute_dominance(*scores)
            return _GABOR_WEIGHT * dominance * abs(dominance)
        if not only_first and not only_second:
            return None
        genuine, impostors = [], []
        if not comparator.is_reliable:
            genuine = self._sample_pairs(rows, [first, second], np.arange(len(first)))
            impostors = self._sample_pairs(rows, [], first if only_first else second)
        odds = self._weigh_pairs(only_first or only_second, genuine, impostors, comparator)
        return odds if only_first else -odds

    def check_labels(self, labels: Array, comparator: FaceComparator) -> float | None:
        """Return the log odds that each label is one person; None if no label has two faces."""
        rows = np.flatnonzero(labels >= 0)
        if not (pairs := self._sample_pairs(rows, [labels], np.arange(len(labels)))):
            return None
        impostors = [] if comparator.is_reliable else self._sample_pairs(rows, [], labels)
        return self._weigh_pairs(pairs, [], impostors, comparator)

    def has_repeated_people(self, labels: Array) -> bool:
        """Return whether most of the first faces, whose labels all differ, match another one."""
        rows = np.flatnonzero(labels >= 0)[:_MAX_COMPARED_FACES].tolist()
        faces = [face for row in rows if (face := self.get_face(row))]
        if len(faces) < 2 or not self.best_comparator.is_reliable:
            return False
        scores = self.best_comparator.score_faces(faces, faces)
        np.fill_diagonal(scores, 0)
        return bool(np.median(scores.max(axis=1)) > MATCH_SCORE + 0.2)
