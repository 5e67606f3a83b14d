import numpy as np
import pytest
from scipy import stats

from workbench.evaluation import statistics

DIFFERENCES = np.array([1.5, 0.5, 2.0, -0.5, 1.0, 2.5])


def test_without_overlap_the_corrected_test_is_students():
    expected = stats.ttest_1samp(DIFFERENCES, 0).pvalue
    assert statistics.compute_corrected_t_test(DIFFERENCES, 0) == pytest.approx(expected)


def test_overlapping_splits_of_equal_methods_are_rarely_significant():
    """All splits draw from the same images, which Student's test does not allow for."""
    rng, corrected, uncorrected = np.random.default_rng(0), [], []
    for _ in range(300):
        image_effects = rng.normal(size=100)
        differences = np.array([rng.permutation(image_effects)[:50].mean() for _ in range(20)])
        corrected.append(statistics.compute_corrected_t_test(differences, 1) < 0.05)
        uncorrected.append(stats.ttest_1samp(differences, 0).pvalue < 0.05)
    assert np.mean(corrected) < 0.09
    assert np.mean(uncorrected) > 0.4


def test_the_sign_test_is_binomial_and_counts_each_group_once():
    first, second = np.arange(12) < 10, np.arange(12) >= 9
    expected = stats.binomtest(9, 11).pvalue
    assert statistics.compute_sign_test(first, second, np.arange(12)) == pytest.approx(expected)
    assert statistics.compute_sign_test(first, second, np.arange(12) // 9) == 1


def test_confidence_intervals_match_scipy():
    wilson = stats.binomtest(45, 50).proportion_ci(method="wilson")
    actual = statistics.compute_confidence_interval(np.array([90.0]), np.array([50]))
    assert actual[1:] == pytest.approx((100 * wilson.low, 100 * wilson.high))
    student = stats.ttest_1samp(DIFFERENCES + 50, 0).confidence_interval()
    actual = statistics.compute_confidence_interval(DIFFERENCES + 50, np.ones(6))
    assert actual[1:] == pytest.approx(student)


def test_holm_adjustment_steps_down():
    assert statistics.adjust_p_values([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])
