"""What a sample of the faces says about label hypotheses."""

from collections.abc import Callable, Sequence

import numpy as np

from workbench.datasets.face_selection import FaceComparator
from workbench.datasets.label_inference.hypotheses import LabelHypothesis
from workbench.detection.face import Face
from workbench.utils.arrays import Array

_PAIR_COUNT = 12


def _count_equal(*keys: Array) -> Array:
    """Return for each row how many rows have the same value in all `keys`."""
    _, inverse, counts = np.unique(keys, axis=1, return_inverse=True, return_counts=True)
    return counts[inverse.ravel()]


class LabelEvidence:
    """Compares pairs of faces, which `get_face` reads by row as they are needed."""

    def __init__(self, get_face: Callable[[int], Face | None], comparator: FaceComparator) -> None:
        self.get_face = get_face
        self.comparator = comparator

    def _score_pairs(self, rows: Array, equal: Sequence[Array], unequal: Array) -> Array:
        """Score some pairs of `rows` that agree in all of `equal` and differ in `unequal`."""
        keys = [np.zeros(len(rows), int), *(codes[rows] for codes in equal)]
        eligible = rows[_count_equal(*keys) > _count_equal(*keys, unequal[rows])]
        rng = np.random.default_rng(0)
        scores: list[float] = []
        for row in rng.permutation(eligible)[: 3 * _PAIR_COUNT].tolist():
            masks = [codes[eligible] == codes[row] for codes in equal]
            partners = eligible[np.all([unequal[eligible] != unequal[row], *masks], axis=0)]
            first, second = self.get_face(row), self.get_face(int(rng.choice(partners)))
            if first and second and first.digest != second.digest:
                scores.append(self.comparator.compute_margins([first], [second]).item())
            if len(scores) == _PAIR_COUNT:
                break
        return np.array(scores)

    def verify_pairs(
        self, joining: LabelHypothesis, splitting: LabelHypothesis | None = None
    ) -> bool | None:
        """Return whether the pairs that `joining` joins, and `splitting` splits, are one person.

        None means that there are no such pairs, or that the faces do not settle it.
        """
        row_numbers = np.arange(len(joining.codes))
        joined, split = joining.codes, splitting.codes if splitting else row_numbers
        rows = np.flatnonzero((joined >= 0) & (split >= 0))
        if not len(rows) or not len(margins := self._score_pairs(rows, [joined], split)):
            return None
        if (match_rate := np.mean(margins > 0)) >= 0.75:
            return True
        if self.comparator.is_reliable:
            return False if match_rate <= 0.5 else None
        if not self.comparator.alignment.is_precropped:
            return None  # Without a network, one person's everyday photos often fail to match.
        # A database's crops vary less, so they can be compared with its own impostors.
        if not len(impostors := self._score_pairs(rows, [], joined)):
            return None
        if np.mean(margins > np.quantile(impostors, 0.9)) >= 0.75:
            return True
        genuine = self._score_pairs(rows, [joined, split], row_numbers)
        if len(genuine) and margins.max() < np.quantile(genuine, 0.25) and not match_rate:
            return False
        return None

    def supports_alternative(self, best: LabelHypothesis, alternative: LabelHypothesis) -> bool:
        """Return whether the faces match under `alternative`, and not under `best`."""
        if self.verify_pairs(alternative, best):
            return not self.verify_pairs(best)
        if self.comparator.is_reliable or self.comparator.alignment.is_precropped:
            return False
        # Few everyday photos match without a network, but one person's still score higher.
        rows = np.flatnonzero((best.codes >= 0) & (alternative.codes >= 0))
        margins = self._score_pairs(rows, [best.codes], alternative.codes)
        others = self._score_pairs(rows, [alternative.codes], best.codes)
        return bool(len(margins) and len(others) and others.mean() > margins.mean())

    def has_repeated_people(self, hypothesis: LabelHypothesis) -> bool:
        """Return whether most of the first faces match another, though their labels differ."""
        rows = np.unique(hypothesis.codes, return_index=True)[1][: 2 * _PAIR_COUNT]
        faces = [face for row in rows.tolist() if (face := self.get_face(row))]
        if len(faces) < 2:
            return False
        margins = self.comparator.compute_margins(faces, faces)
        np.fill_diagonal(margins, -np.inf)
        return bool(np.median(margins.max(axis=1)) > 0)
