"""Text, figures, tables and files about one trial."""

from pathlib import Path

import numpy as np

from workbench.evaluation.experiments.captions import create_caption
from workbench.evaluation.experiments.score_export import get_image_name
from workbench.features.cache import FeatureCache
from workbench.recognition.training.fitted_model import FittedModel
from workbench.recognition.trial import Trial
from workbench.reporting.report import Chart, HeatMap, Series, Table
from workbench.reporting.styles import get_method_styles
from workbench.utils.arrays import Array
from workbench.utils.files import atomic_write
from workbench.utils.text import format_count, format_duration

MAX_CONFUSION_PEOPLE = 200

_LOG_AXIS_RATIO = 30


def format_headline(trial: Trial) -> str:
    model = trial.model
    training = (
        f"{trial.recipe.title} trained on {format_count(len(model.rows), 'image')} in "
        f"{format_duration(model.seconds)}"
    )
    if not len(trial.rows):
        return f"{training}; there are no test images."
    counts = f"{trial.is_correct.sum():,} of {format_count(len(trial.rows), 'test image')}"
    return f"{trial.accuracy:.1f}% correct ({counts}); {training}."


def select_confusion_labels(trial: Trial) -> Array:
    """Return the tested and predicted labels; of too many, those in the most errors."""
    labels = np.union1d(trial.true_labels, trial.predicted_labels)
    if len(labels) <= MAX_CONFUSION_PEOPLE:
        return labels
    is_error = ~trial.is_correct
    error_labels = np.r_[trial.true_labels[is_error], trial.predicted_labels[is_error]]
    error_counts = np.bincount(error_labels, minlength=labels.max() + 1)[labels]
    return np.sort(labels[np.argsort(-error_counts, kind="stable")[:MAX_CONFUSION_PEOPLE]])


def create_confusion_map(trial: Trial, labels: Array, split_text: str = "") -> HeatMap:
    """Count the test images of `labels` by true person (rows) and predicted person (columns)."""
    people = list(trial.dataset.people)
    indices = np.full(len(people), -1)
    indices[labels] = np.arange(len(labels))
    rows, columns = indices[trial.true_labels], indices[trial.predicted_labels]
    is_shown = (rows >= 0) & (columns >= 0)
    counts = np.zeros((len(labels), len(labels)), int)
    np.add.at(counts, (rows[is_shown], columns[is_shown]), 1)
    caption = create_caption(trial.dataset, split_text, [trial.recipe])
    names = [people[label] for label in labels]
    if not is_shown.all():
        caption += (
            f" Shows {len(labels):,} of {len(people):,} people and {is_shown.sum():,} of "
            f"{len(is_shown):,} test images."
        )
    return HeatMap(
        "Confusion matrix", counts, names, names, "Predicted", "Person", "Images", caption
    )


def create_error_table(trial: Trial, split_text: str = "") -> Table:
    """Count each pair of true and wrongly predicted person, most frequent first."""
    people = list(trial.dataset.people)
    errors = np.column_stack([trial.true_labels, trial.predicted_labels])[~trial.is_correct]
    pairs, counts = np.unique(errors, axis=0, return_counts=True)
    rows = [
        [people[pairs[index, 0]], people[pairs[index, 1]], int(counts[index])]
        for index in np.argsort(-counts, kind="stable")
    ]
    caption = create_caption(trial.dataset, split_text, [trial.recipe])
    return Table("Errors", ["Person", "Predicted", "Count"], rows, caption=caption)


def create_probe_table(trial: Trial, split_text: str = "") -> Table:
    """List every test image, errors first."""
    people, best_scores = list(trial.dataset.people), trial.scores.max(axis=1)
    rows = [
        [
            get_image_name(trial.dataset, trial.rows[index]),
            people[trial.true_labels[index]],
            people[trial.predicted_labels[index]],
            float(best_scores[index]),
        ]
        for index in np.argsort(trial.is_correct, kind="stable")
    ]
    heading = ["Image", "Person", "Predicted", "Score"]
    caption = create_caption(trial.dataset, split_text, [trial.recipe])
    return Table("Test images", heading, rows, 3, caption)


def create_convergence_chart(model: FittedModel) -> Chart | None:
    if model.convergence is None or not len(model.convergence.curve):
        return None
    curve = np.maximum(np.array(model.convergence.curve, float), 1e-12)
    (style,) = get_method_styles([model.recipe.method])
    series = Series("", np.arange(1, len(curve) + 1), curve, style)
    return Chart(
        "Convergence",
        "Iteration",
        model.convergence.label,
        [series],
        y_scale="log" if _LOG_AXIS_RATIO * curve.min() < curve.max() else "linear",
        caption=f"{model.recipe.describe()}.",
    )


def write_features(path: Path, trial: Trial, cache: FeatureCache | None = None) -> None:
    """Write every image's features under the trial's model; see docs/formats.md."""
    dataset = trial.dataset
    all_rows = np.arange(len(dataset))
    features = trial.model.transform_rows(dataset, all_rows, cache)
    with atomic_write(path) as stream:
        np.savez_compressed(
            stream,
            features=features,
            names=np.array(dataset.names),
            sources=np.array([face.source for face in dataset.faces]),
            held_out=np.isin(all_rows, trial.rows),
            people=np.array(list(dataset.people))[trial.model.classes],
            prototypes=trial.model.prototypes,
        )
