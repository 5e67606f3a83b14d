"""The verifier's scores on the enrolled people, as a report."""

import numpy as np

from workbench.evaluation.experiments.charts import create_score_histograms
from workbench.recognition.recognizer import Recognizer
from workbench.reporting.report import Chart, Report, Series, Table
from workbench.utils.arrays import Array

SCORE_KEY = (
    "Genuine: each image against its own person, while it is held out. Impostor: each image "
    "against the closest other person."
)
_CURVE_POINT_COUNT = 200
_MAX_IMAGES = 2000


def _compute_accept_rates(scores: Array, thresholds: Array | float) -> Array:
    """Return the per cent of `scores` above each of `thresholds`."""
    return np.asarray(
        100 * (1 - np.searchsorted(np.sort(scores), thresholds, "right") / len(scores))
    )


def describe_verifier(recognizer: Recognizer) -> str:
    return (
        f"Open-set verifier on {recognizer.verifier.similarity.title}, with "
        f"{recognizer.dataset.describe()}. It is the same for every method."
    )


def _create_charts(recognizer: Recognizer, genuine: Array, impostor: Array) -> list[Chart]:
    threshold = recognizer.threshold
    if not len(genuine) + len(impostor):
        return []
    marker, caption = (f"Threshold {threshold:.2f}", threshold), describe_verifier(recognizer)
    values = np.r_[genuine, impostor, threshold]
    cutoffs = np.linspace(values.min() - 0.01, values.max() + 0.01, _CURVE_POINT_COUNT)
    histograms = create_score_histograms(genuine, impostor, marker).series
    curves = []
    for histogram, is_genuine in zip(histograms, [True, False][not len(genuine) :], strict=False):
        rates = _compute_accept_rates(genuine if is_genuine else impostor, cutoffs)
        label, rates = ("False reject", 100 - rates) if is_genuine else ("False accept", rates)
        curves.append(Series(label, cutoffs, rates, histogram.style, is_continuous=True))
    return [
        Chart("Verifier scores", "Score", "Images (%)", histograms, marker=marker, caption=caption),
        Chart(
            "Verifier error rates", "Threshold", "Rate (%)", curves, marker=marker, caption=caption
        ),
    ]


def create_verifier_report(recognizer: Recognizer) -> Report:
    """Return the distributions of held-out scores, and how many of each kind are accepted."""
    rows = np.random.default_rng(0).permutation(len(recognizer.dataset))[:_MAX_IMAGES]
    own_scores, _, other_scores = recognizer.verifier.score_enrolled_images(rows)
    genuine, impostor = (each[np.isfinite(each)] for each in (own_scores, other_scores))
    rates = [
        [kind, len(scores), float(_compute_accept_rates(scores, recognizer.threshold))]
        for kind, scores in (("Genuine", genuine), ("Impostor", impostor))
        if len(scores)
    ]
    caption = describe_verifier(recognizer)
    table = Table("Accept rates", ["Scores", "Images", "Accepted (%)"], rates, caption=caption)
    charts = _create_charts(recognizer, genuine, impostor)
    return Report("Verifier", [caption, SCORE_KEY], [table], charts, [])
