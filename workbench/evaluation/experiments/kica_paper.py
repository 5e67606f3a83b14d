"""Yin, Gong, Li, Liang and Zhang (2005): the ORL half of Table 2, and Figure 2."""

from functools import partial

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.datasets.splits import SplitProtocol
from workbench.evaluation.experiments.captions import create_caption
from workbench.evaluation.experiments.experiment import ReportBuilders
from workbench.evaluation.statistics import SIGNIFICANCE_LEVEL, compute_sign_test
from workbench.features.cache import FeatureCache
from workbench.recognition.recipe import PRESETS
from workbench.recognition.training.preimages import PreImageRegressor, create_face_image
from workbench.recognition.trial import Trial, run_trial, score_model
from workbench.reporting.report import Montage, Report, Table
from workbench.utils.arrays import Array

# Accuracy on training and on test images in per cent, and seconds.
PUBLISHED = {"ICA": (94.7, 76.3, 13.8), "KICA": (96.7, 82.9, 72.0)}
PROTOCOL = SplitProtocol("first", 5)

_PERSON_COUNT = 20
_RECONSTRUCTION_COUNT = 10
_RESULT_KEYS = ("train", "test", "seconds")


def select_paper_people(dataset: Dataset) -> Dataset:
    return dataset.select_rows(np.flatnonzero(dataset.labels < _PERSON_COUNT))


def reproduce_paper(dataset: Dataset, seed: int, cache: FeatureCache) -> ReportBuilders:
    subset = select_paper_people(dataset)
    (split,) = PROTOCOL.create_splits(subset)
    trials: list[Trial] = []
    for method in ("ica", "kica"):
        recipe = PRESETS["kica-paper"][1].changed(method=method, seed=seed)
        trials.append(run_trial(subset, recipe, split, cache))
        yield partial(_create_report, tuple(trials), cache)


def _create_report(trials: tuple[Trial, ...], cache: FeatureCache) -> Report:
    dataset, rows, measured = trials[0].dataset, [], {}
    for trial in trials:
        model, title = trial.model, trial.recipe.title
        train_accuracy = score_model(model, dataset, model.rows, cache).accuracy
        values = train_accuracy, trial.accuracy, model.seconds
        measured[title] = dict(zip(_RESULT_KEYS, values, strict=True))
        rows += [[f"{title}, measured", *values], [f"{title}, published", *PUBLISHED[title]]]
    text = [
        "ORL's first 20 people at 46×56; images 1 to 5 train and 6 to 10 test; 40 components.",
        "The published figures are means over ORL and a private database, on a computer of 2005, "
        "so only the order of the methods can be compared. Training images score 100% here, as "
        "each is its own nearest neighbour; the paper does not say why its own do not.",
    ]
    if len(trials) == 2:
        ica, kica = trials
        text += [
            describe_lead(ica.is_correct, kica.is_correct),
            "The paper has KICA take 5 times as long as ICA; here it takes "
            f"{kica.model.seconds / ica.model.seconds:.1f} times as long.",
        ]
    text += [note for trial in trials for note in trial.model.notes]
    published = {
        title: dict(zip(_RESULT_KEYS, row, strict=True)) for title, row in PUBLISHED.items()
    }
    split_text = PROTOCOL.describe(dataset)
    caption = create_caption(dataset, split_text, [trial.recipe for trial in trials])
    heading = ["Method", "Training (%)", "Test (%)", "Time (s)"]
    return Report(
        "Yin, Gong, Li, Liang and Zhang (2005): KICA",
        text,
        [Table("Table 2. Accuracy", heading, rows, caption=caption)],
        [_create_figure_2(trials, caption, cache)],
        [trial.recipe.as_dict() for trial in trials],
        {"table": measured, "published": published, "split": split_text},
    )


def describe_lead(ica_correct: Array, kica_correct: Array) -> str:
    """State whether KICA leads ICA significantly on the test images, as the paper finds."""
    lead = 100 * (kica_correct.mean() - ica_correct.mean())
    p_value = compute_sign_test(kica_correct, ica_correct, np.arange(len(ica_correct)))
    finding = (
        "so that reproduces"
        if lead > 0 and p_value < SIGNIFICANCE_LEVEL
        else "so that does not reproduce: the two bases span one subspace and differ by a "
        "rotation, which hardly changes a correlation until components are selected"
    )
    return (
        f"The paper has KICA 6.6 points ahead of ICA on test images. Here it is {lead:+.1f}, "
        f"{finding}."
    )


def _create_figure_2(trials: tuple[Trial, ...], caption: str, cache: FeatureCache) -> Montage:
    first = trials[0]
    dataset = first.dataset
    indices = np.arange(_RECONSTRUCTION_COUNT) * (len(first.rows) // _RECONSTRUCTION_COUNT)
    faces = [dataset.faces[row] for row in first.rows[indices]]
    images = list(map(create_face_image, first.model.get_input_vectors(faces, cache)))
    for trial in trials:
        regressor = PreImageRegressor(trial.model, dataset, cache)
        images += map(regressor.reconstruct_face, trial.features[indices])
    return Montage(
        "Figure 2. Faces reconstructed from 40 components",
        images,
        [""] * len(images),
        _RECONSTRUCTION_COUNT,
        ["Test image", *(trial.recipe.title for trial in trials)],
        caption,
    )
