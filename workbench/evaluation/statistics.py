"""Confidence intervals and paired significance tests."""

import math
from collections.abc import Sequence

import numpy as np
lazy from scipy.special import bdtr, stdtr, stdtrit

from workbench.utils.arrays import Array

SIGNIFICANCE_LEVEL = 0.05

_NORMAL_QUANTILE = 1.959964


def compute_std(values: Array | Sequence[float]) -> float | None:
    """Return the sample standard deviation, or None for a single value."""
    return float(np.std(values, ddof=1)) if len(values) > 1 else None


def compute_confidence_interval(rates: Array, counts: Array) -> tuple[float, float, float]:
    """Return the weighted mean of per-split `rates` (per cent) and its 95% limits.

    `counts` holds each split's test image count. One split gets Wilson's interval.
    """
    mean = float(np.average(rates, weights=counts))
    if len(rates) == 1:
        rate, correction = mean / 100, _NORMAL_QUANTILE**2 / counts[0]
        center = 100 * (rate + correction / 2) / (1 + correction)
        variance = correction * rate * (1 - rate) + correction**2 / 4
        half_width = 100 * math.sqrt(variance) / (1 + correction)
    else:
        standard_error = rates.std(ddof=1) / math.sqrt(len(rates))
        center = mean
        half_width = stdtrit(len(rates) - 1, 1 - SIGNIFICANCE_LEVEL / 2) * standard_error
    low, high = float(center - half_width), float(center + half_width)
    return mean, min(mean, max(0.0, low)), max(mean, min(100.0, high))


def compute_corrected_t_test(differences: Array, test_train_ratio: float) -> float:
    """Return the p-value of Nadeau and Bengio's (2003) corrected resampled t-test.

    Splits share images, so the variance is raised by `test_train_ratio`. `differences` must vary.
    """
    mean = abs(float(differences.mean()))
    standard_error = math.sqrt(differences.var(ddof=1) * (1 / len(differences) + test_train_ratio))
    return float(2 * stdtr(len(differences) - 1, -mean / standard_error))


def compute_sign_test(first_correct: Array, second_correct: Array, groups: Array) -> float:
    """Return McNemar's exact p-value for two Boolean vectors. Each group counts once."""
    votes = np.bincount(groups, first_correct.astype(float) - second_correct)
    win_count, loss_count = int((votes > 0).sum()), int((votes < 0).sum())
    return min(1.0, 2 * float(bdtr(min(win_count, loss_count), win_count + loss_count, 0.5)))


def adjust_p_values(p_values: Sequence[float]) -> list[float]:
    """Apply Holm's correction for multiple comparisons."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    steps = np.array(p_values)[order] * np.arange(len(order), 0, -1)
    adjusted[order] = np.minimum(np.maximum.accumulate(steps), 1)
    return adjusted.tolist()
