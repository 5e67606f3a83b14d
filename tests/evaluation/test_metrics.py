import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from sklearn.metrics import det_curve, roc_auc_score, roc_curve

from workbench.evaluation.experiments.charts import create_det_chart
from workbench.evaluation.metrics import ScoreSet, compute_open_set_curve, find_best_threshold
from workbench.recognition.trial import compute_ranks
from workbench.reporting.styles import get_curve_style

# Small integers, so that ties are common.
score_lists = st.lists(st.integers(-6, 6), min_size=1, max_size=40).map(np.array)


def join_scores(genuine, impostor):
    return np.r_[np.ones(len(genuine), bool), np.zeros(len(impostor), bool)], np.r_[
        genuine, impostor
    ]


@given(score_lists, score_lists, st.floats(0, 1))
def test_auc_eer_and_tar_match_scikit_learn(genuine, impostor, max_far):
    roc = ScoreSet(genuine, impostor).roc
    is_genuine, scores = join_scores(genuine, impostor)
    far, tar, _ = roc_curve(is_genuine, scores, drop_intermediate=False)
    assert roc.auc == pytest.approx(roc_auc_score(is_genuine, scores))
    eer = brentq(lambda rate: 1 - rate - np.interp(rate, far, tar), -1e-9, 1 + 1e-9)
    assert roc.eer == pytest.approx(100 * eer, abs=1e-6)
    if not np.any(genuine[:, None] == impostor):  # With ties, vertices on a segment are omitted.
        assert roc.get_tar(100 * max_far) == pytest.approx(100 * tar[far <= max_far + 1e-12].max())


def test_the_det_chart_has_scikit_learns_points():
    rng = np.random.default_rng(0)
    genuine, impostor = rng.normal(2, 1, 150), rng.normal(0, 1, 900)
    roc = ScoreSet(genuine, impostor).roc
    chart = create_det_chart([("A", get_curve_style(0), roc)], 150, 900)
    (series,) = chart.series
    far, frr, _ = det_curve(*join_scores(genuine, impostor))
    expected = set(zip(np.round(100 * far, 6), np.round(100 * frr, 6), strict=True))
    is_inside = (series.x > chart.x_limits[0]) & (series.y > chart.y_limits[0]) & (series.y < 50)
    actual = set(zip(series.x[is_inside].round(6), series.y[is_inside].round(6), strict=True))
    assert len(actual) > 80
    assert actual <= expected
    assert (chart.x_scale, chart.y_scale) == ("probit", "probit")


def test_summarized_impostor_scores_keep_the_metrics():
    rng = np.random.default_rng(0)
    scores, columns = rng.normal(size=(500, 400)), rng.integers(400, size=500)
    scores[np.arange(500), columns] += 3
    is_genuine = np.arange(400) == columns[:, None]
    exact, summary = (ScoreSet.from_matrix(scores, is_genuine, count) for count in (10**6, 4000))
    assert (len(summary.impostor), summary.impostor_total) == (4000, 500 * 399)
    assert summary.roc.eer == pytest.approx(exact.roc.eer, abs=0.03)
    assert summary.roc.auc == pytest.approx(exact.roc.auc, abs=1e-4)
    assert summary.roc.get_tar(0.5) == exact.roc.get_tar(0.5)
    assert ScoreSet.concatenate([exact, summary]).impostor_total == 2 * 500 * 399


@pytest.mark.parametrize("max_far", [0, 5, 20, 100])
def test_dir_matches_a_search_over_thresholds(max_far):
    rng = np.random.default_rng(1)
    mated, non_mated, is_correct = rng.normal(2, 1, 80), rng.normal(size=60), rng.random(80) < 0.8
    expected = max(
        100 * ((mated >= threshold) & is_correct).mean()
        for threshold in np.r_[mated, non_mated, np.inf]
        if 100 * (non_mated >= threshold).mean() <= max_far
    )
    curve = compute_open_set_curve(mated, is_correct, non_mated)
    assert curve.get_tar(max_far) == pytest.approx(expected)


@given(score_lists, score_lists)
def test_no_threshold_is_more_accurate_than_the_best(genuine, impostor):
    is_genuine, scores = join_scores(genuine, impostor)
    best = ((scores > find_best_threshold(scores, is_genuine)) == is_genuine).sum()
    assert best == max(((scores > value) == is_genuine).sum() for value in range(-7, 7))


def test_rank_one_agrees_with_argmax_under_ties():
    scores = np.random.default_rng(0).integers(0, 3, (200, 4)).astype(float)
    columns = np.arange(200) % 4
    assert ((compute_ranks(scores, columns) == 1) == (scores.argmax(axis=1) == columns)).all()
