"""Verification metrics from genuine and impostor scores. Rates are in per cent."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench.utils.arrays import Array

# Per recipe. Past this, impostor scores are summarized by weighted order statistics.
MAX_IMPOSTOR_SCORES = 2_000_000

_RATE_TOLERANCE = 1 + 1e-12  # A rate that equals its limit can exceed it by rounding.


@dataclass(frozen=True, eq=False)
class RocCurve:
    """The vertices of an ROC curve: false and true accept rates, both non-decreasing."""

    far: Array
    tar: Array

    @property
    def frr(self) -> Array:
        return 100 - self.tar

    @property
    def eer(self) -> float:
        """The rate at which the curve, interpolated linearly, has equal FAR and FRR."""
        return float(np.interp(0, self.far - self.frr, self.far))

    @property
    def auc(self) -> float:
        """The area under the curve, from 0 to 1."""
        return float(np.trapezoid(self.tar, self.far)) / 100**2

    def get_tar(self, max_far: float) -> float:
        """Return the highest TAR of a threshold whose FAR is at most `max_far`."""
        return float(self.tar[self.far <= max_far * _RATE_TOLERANCE].max())


@dataclass(frozen=True, eq=False)
class ScoreSet:
    """Genuine and impostor scores; higher means more similar.

    `impostor_counts` holds the number of comparisons that each impostor score represents, or is
    None if all scores are present.
    """

    genuine: Array
    impostor: Array
    impostor_counts: Array | None = None

    @classmethod
    def from_matrix(
        cls, scores: Array, is_genuine: Array, max_count: int = MAX_IMPOSTOR_SCORES
    ) -> ScoreSet:
        """Split a probe-by-person matrix, keeping at most `max_count` impostor scores."""
        genuine, impostor = scores[is_genuine], scores[~is_genuine]
        if len(impostor) <= max_count:
            return cls(genuine, impostor)
        impostor.sort()
        # The highest scores decide the rates at a low FAR, so they are kept exactly.
        exact_start = len(impostor) - max_count // 2
        bin_edges = np.linspace(0, exact_start, max_count - max_count // 2 + 1).astype(int)
        edges = np.r_[bin_edges, np.arange(exact_start, len(impostor)) + 1]
        return cls(genuine, impostor[(edges[:-1] + edges[1:]) // 2], np.diff(edges))

    @classmethod
    def concatenate(cls, parts: Sequence[ScoreSet]) -> ScoreSet:
        counts = None
        if any(part.impostor_counts is not None for part in parts):
            counts = np.concatenate([part.get_impostor_counts() for part in parts])
        genuine = np.concatenate([part.genuine for part in parts])
        return cls(genuine, np.concatenate([part.impostor for part in parts]), counts)

    def get_impostor_counts(self) -> Array:
        counts = self.impostor_counts
        return np.ones(len(self.impostor), int) if counts is None else counts

    @property
    def impostor_total(self) -> int:
        return int(self.get_impostor_counts().sum())

    def compute_error_rates(self, thresholds: Array | float) -> tuple[Array, Array]:
        """Return the FMR and FNMR of accepting scores above `thresholds`; NaN without scores."""
        counts = self.get_impostor_counts()
        if self.impostor_counts is not None:
            counts = counts[np.argsort(self.impostor)]
        cumulative = np.r_[0, counts.cumsum()]
        rejected_counts = cumulative[np.sort(self.impostor).searchsorted(thresholds, "right")]
        missed_counts = np.sort(self.genuine).searchsorted(thresholds, "right")
        return (
            100 * (cumulative[-1] - rejected_counts) / (cumulative[-1] or np.nan),
            np.asarray(100 * missed_counts / (len(self.genuine) or np.nan)),
        )

    def find_far_threshold(self, max_far: float) -> float:
        """Return the lowest threshold whose FMR is at most `max_far`."""
        thresholds = np.unique(self.impostor)
        is_within_limit = self.compute_error_rates(thresholds)[0] <= max_far * _RATE_TOLERANCE
        return float(thresholds[is_within_limit.argmax()])

    def find_eer_threshold(self) -> float:
        """Return the threshold, midway between two scores, with the most equal FMR and FNMR."""
        values = np.unique(np.r_[self.genuine, self.impostor])
        thresholds = np.r_[(values[:-1] + values[1:]) / 2, values[-1]]
        fmr, fnmr = self.compute_error_rates(thresholds)
        return float(thresholds[np.abs(fmr - fnmr).argmin()])

    @cached_property
    def roc(self) -> RocCurve | None:
        """The exact ROC curve, or None without scores of both kinds.

        The curve only bends at a genuine score, so it has two vertices for each distinct one:
        for a threshold equal to it, and just below it.
        """
        if not len(self.genuine) or not len(self.impostor):
            return None
        values = np.unique(self.genuine)[::-1]
        thresholds = np.column_stack([values, np.nextafter(values, -np.inf)]).ravel()
        fmr, fnmr = self.compute_error_rates(thresholds)
        return RocCurve(np.r_[0, fmr, 100], np.r_[0, 100 - fnmr, 100])


def standardize_rows(scores: Array) -> Array:
    """Return each probe's scores with zero mean and unit deviation over the enrolled people."""
    deviations = scores.std(axis=1, keepdims=True)
    return (scores - scores.mean(axis=1, keepdims=True)) / np.where(deviations, deviations, 1)


def compute_open_set_curve(
    mated_scores: Array, is_correct: Array, non_mated_scores: Array
) -> RocCurve:
    """Return the rank-1 detection and identification rate (DIR) against the FAR.

    Each score is a probe's best over the gallery. A mated probe counts if it is accepted and
    `is_correct`; a non-mated probe is a false accept if it is accepted at all.
    """
    roc = ScoreSet(mated_scores[is_correct], non_mated_scores).roc
    if roc is None:
        return RocCurve(np.array([0.0, 100.0]), np.zeros(2))
    return RocCurve(roc.far, roc.tar * is_correct.mean())


def find_best_threshold(scores: Array, is_genuine: Array) -> float:
    """Return the threshold with the highest accuracy, midway between two adjacent scores."""
    values, indices = np.unique(scores, return_inverse=True)
    gains = np.bincount(indices, np.where(is_genuine, -1, 1), len(values))  # Of rejecting a value.
    rejected_count = int(np.r_[0, gains.cumsum()].argmax())
    bounds = np.r_[-np.inf, values, np.inf]
    return float(bounds[rejected_count : rejected_count + 2].mean())
