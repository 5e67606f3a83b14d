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


def compute_accept_rates(scores: Array, thresholds: Array | float) -> Array:
    """Return the per cent of `scores` above each of `thresholds`."""
    return np.asarray(
        100 * (1 - np.searchsorted(np.sort(scores), thresholds, "right") / len(scores))
    )


def describe_verifier(recognizer: Recognizer) -> str:
    return (
        f"Open-set verifier on {recognizer.verifier.similarity.title}, with "
        f"{recognizer.dataset.describe()}. It is the same for every method."
    )


def _create_charts(recognizer: Recognizer) -> list[Chart]:
    calibration, threshold = recognizer.verifier.calibration, recognizer.threshold
    genuine, impostor = calibration.genuine_scores, calibration.impostor_scores
    if not len(genuine) + len(impostor):
        return []
    marker, caption = (f"Threshold {threshold:.2f}", threshold), describe_verifier(recognizer)
    values = np.r_[genuine, impostor, threshold]
    cutoffs = np.linspace(values.min() - 0.01, values.max() + 0.01, _CURVE_POINT_COUNT)
    histograms = create_score_histograms(genuine, impostor, marker).series
    curves = []
    for histogram, is_genuine in zip(histograms, [True, False][not len(genuine) :], strict=False):
        rates = compute_accept_rates(genuine if is_genuine else impostor, cutoffs)
        label, rates = ("False reject", 100 - rates) if is_genuine else ("False accept", rates)
        curves.append(Series(label, cutoffs, rates, histogram.style, is_continuous=True))
    return [
        Chart("Verifier scores", "Score", "Images (%)", histograms, marker=marker, caption=caption),
        Chart(
            "Verifier error rates", "Threshold", "Rate (%)", curves, marker=marker, caption=caption
        ),
    ]


def _create_threshold_table(recognizer: Recognizer) -> Table:
    columns = recognizer.dataset.people.items(), recognizer.verifier.gallery.own_scores
    rows = [
        [name, image_count, float(own_score) if own_score > -1 else None, float(threshold)]
        for (name, image_count), own_score, threshold in zip(
            *columns, recognizer.thresholds, strict=True
        )
    ]
    return Table(
        "Verifier thresholds",
        ["Person", "Images", "Own similarity", "Required similarity"],
        rows,
        decimals=2,
        caption=describe_verifier(recognizer),
    )


def create_verifier_report(recognizer: Recognizer) -> Report:
    """Return the score distributions, the error rates and each person's threshold."""
    text = [describe_verifier(recognizer), SCORE_KEY]
    return Report(
        "Verifier", text, [_create_threshold_table(recognizer)], _create_charts(recognizer), []
    )
