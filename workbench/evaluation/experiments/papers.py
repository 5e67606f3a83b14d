"""The experiments of the two source papers on ORL, beside their published values.

He, Zhao and Zou (2006): Table 1 and Figures 1 and 2. Yin, Gong, Li, Liang and Zhang (2005): the
ORL half of Table 2, and Figure 2.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.datasets.splits import SplitProtocol
from workbench.evaluation.experiments.captions import create_caption
from workbench.evaluation.experiments.charts import create_band_series
from workbench.evaluation.experiments.comparison import get_feature_rates
from workbench.evaluation.experiments.experiment import Experiment, ReportBuilders
from workbench.evaluation.results import Evaluation
from workbench.evaluation.split_runner import SplitRunner
from workbench.evaluation.statistics import SIGNIFICANCE_LEVEL, compute_sign_test
from workbench.feature_space.projection import ProjectionSettings, project_trial
from workbench.features.cache import FeatureCache
from workbench.recognition.equivalence import create_paper_recipe
from workbench.recognition.recipe import PRESETS, Recipe
from workbench.recognition.training.preimages import PreImageRegressor, create_face_image
from workbench.recognition.trial import Trial, run_trial, score_model
from workbench.reporting.report import Chart, Montage, Panels, Report, Series, Table
from workbench.reporting.styles import get_method_styles
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError
from workbench.utils.progress import get_final_result

TRAIN_SIZES = range(2, 10)
REPEATS = 20
KDCV_PUBLISHED = {
    "KDCV": (83.25, 90.50, 93.02, 95.53, 96.00, 97.33, 98.00, 98.75),
    "DCV": (83.81, 90.43, 92.29, 94.85, 95.06, 96.08, 95.94, 96.50),
    "KPCA+LDA": (79.13, 86.93, 89.85, 93.05, 93.31, 94.29, 96.19, 96.75),
}
# Accuracy on training and on test images in per cent, and seconds.
KICA_PUBLISHED = {"ICA": (94.7, 76.3, 13.8), "KICA": (96.7, 82.9, 72.0)}

_METHODS = ("kdcv", "dcv", "kpca-lda")
_FIGURE_TRAIN_SIZE = 5
_FIGURE_2_PERSON_COUNT = 5
_KICA_PROTOCOL = SplitProtocol("first", 5)
_KICA_PERSON_COUNT = 20
_KICA_RESULT_KEYS = ("train", "test", "seconds")
_RECONSTRUCTION_COUNT = 10

# By method title, the accuracy at each of `TRAIN_SIZES` so far.
type Accuracies = Mapping[str, Sequence[float]]


def reproduce_paper(experiment: Experiment) -> ReportBuilders:
    request = experiment.request
    reproduce = _reproduce_kdcv_paper if request.paper == "kdcv" else _reproduce_kica_paper
    return reproduce(experiment.dataset, request.protocol.seed, experiment.cache)


def create_kdcv_recipes(seed: int = 0) -> list[Recipe]:
    preset = PRESETS["kdcv-paper"][1].changed(seed=seed)
    return [create_paper_recipe(preset, method) for method in _METHODS]


def _evaluate_methods(
    dataset: Dataset, protocol: SplitProtocol, cache: FeatureCache, sweep_features: bool = False
) -> list[Evaluation]:
    splits = protocol.create_splits(dataset)
    runner = SplitRunner(dataset, splits, cache, keep_scores=False, sweep_features=sweep_features)
    evaluations = get_final_result(runner.evaluate_recipes(create_kdcv_recipes(protocol.seed)))
    if error := next((each.error for each in evaluations if each.error), ""):
        raise WorkbenchError(error)
    return evaluations


def _reproduce_kdcv_paper(dataset: Dataset, seed: int, cache: FeatureCache) -> ReportBuilders:
    measured: dict[str, list[float]] = {title: [] for title in KDCV_PUBLISHED}
    for size in TRAIN_SIZES:
        protocol = SplitProtocol("random", size, REPEATS, seed=seed)
        evaluations = _evaluate_methods(dataset, protocol, cache)
        measured = {e.recipe.title: [*measured[e.recipe.title], e.accuracy] for e in evaluations}
        yield partial(_create_table_report, dataset, measured, seed)
    report = _create_table_report(dataset, measured, seed)
    figure_1, text_1 = _create_figure_1(dataset, seed, cache)
    figure_2, text_2 = _create_figure_2(dataset, seed, cache)
    text = [*report.text, *_compare_with_published(measured), text_1, text_2]
    yield partial(replace, report, text=text, figures=[*report.figures, figure_1, figure_2])


def _index_by_size(accuracies: Accuracies) -> dict[str, dict[str, float]]:
    keys = list(map(str, TRAIN_SIZES))
    return {title: dict(zip(keys, row, strict=False)) for title, row in accuracies.items()}


def _create_table_report(dataset: Dataset, measured: Accuracies, seed: int) -> Report:
    rows, series, sizes, recipes = [], [], np.array(TRAIN_SIZES), create_kdcv_recipes(seed)
    for style, (title, values) in zip(get_method_styles(_METHODS), measured.items(), strict=True):
        rows.append([f"{title}, measured", *values, *[None] * (len(sizes) - len(values))])
        rows.append([f"{title}, published", *KDCV_PUBLISHED[title]])
        series.append(Series(title, sizes[: len(values)], np.array(values), style))
        series.append(
            Series(f"{title}, published", sizes, np.array(KDCV_PUBLISHED[title]), style, "dashed")
        )
    split_text = f"{REPEATS} random splits per training size, seed {seed}"
    caption, x_label = create_caption(dataset, split_text, recipes), "Training images per person"
    return Report(
        "He, Zhao and Zou (2006): kernel discriminative common vectors",
        [
            f"ORL, the low band of a two-level Haar transform, the kernel (xᵀy + 1)², {REPEATS} "
            f"random splits shared by the methods, seed {seed}."
        ],
        [Table("Table 1. Accuracy (%)", [x_label, *map(str, sizes)], rows, caption=caption)],
        [Chart("Table 1, plotted", x_label, "Accuracy (%)", series, caption=caption)],
        [recipe.as_dict() for recipe in recipes],
        {
            "table": _index_by_size(measured),
            "published": _index_by_size(KDCV_PUBLISHED),
            "split": split_text,
        },
    )


def _describe_claim(claim: str, failing_sizes: Array) -> str:
    if not len(failing_sizes):
        return f"The paper finds that {claim}; that holds here."
    sizes = ", ".join(map(str, failing_sizes))
    return f"The paper finds that {claim}; here that fails at {sizes} images."


def _compare_with_published(measured: Accuracies) -> list[str]:
    kdcv, dcv, kpca_lda = (np.array(measured[title]) for title in KDCV_PUBLISHED)
    sizes = np.array(TRAIN_SIZES)
    gaps = {title: np.array(measured[title]) - KDCV_PUBLISHED[title] for title in KDCV_PUBLISHED}
    ranges = (f"{title} {gap.min():+.1f} to {gap.max():+.1f}" for title, gap in gaps.items())
    return [
        f"Measured minus published, in points: {'; '.join(ranges)}. The paper names neither its "
        "wavelet nor its splits.",
        _describe_claim("KDCV always beats KPCA+LDA", sizes[kdcv <= kpca_lda]),
        _describe_claim(
            "KDCV beats DCV from 3 training images up", sizes[(kdcv <= dcv) & (sizes > 2)]
        ),
    ]


def _create_figure_1(dataset: Dataset, seed: int, cache: FeatureCache) -> tuple[Chart, str]:
    protocol = SplitProtocol("random", _FIGURE_TRAIN_SIZE, REPEATS, seed=seed)
    evaluations = _evaluate_methods(dataset, protocol, cache, sweep_features=True)
    kdcv, dcv, kpca_lda = series = [
        create_band_series(evaluation.recipe.title, style, get_feature_rates(evaluation))
        for evaluation, style in zip(evaluations, get_method_styles(_METHODS), strict=True)
    ]
    chart = Chart(
        "Figure 1. Accuracy against the number of features",
        "Number of features",
        "Accuracy (%)",
        series,
        caption=create_caption(dataset, protocol.describe(dataset), create_kdcv_recipes(seed)),
    )
    ordered_count = ((kdcv.y > dcv.y) & (dcv.y > kpca_lda.y)).sum()
    return chart, (
        "Figure 1: the paper's order (KDCV leads DCV, and DCV leads KPCA+LDA) holds at "
        f"{ordered_count} of {len(kdcv.x)} numbers of features."
    )


def _create_figure_2(dataset: Dataset, seed: int, cache: FeatureCache) -> tuple[Panels, str]:
    """Train on the five people alone, and plot the first two features."""
    subset = dataset.select_rows(np.flatnonzero(dataset.labels < _FIGURE_2_PERSON_COUNT))
    protocol = SplitProtocol("random", _FIGURE_TRAIN_SIZE, 1, seed=seed)
    recipes = create_kdcv_recipes(seed)
    (split,) = protocol.create_splits(subset)
    panels, separations = [], {}
    for recipe in recipes:
        trial = run_trial(subset, recipe.changed(n_components=2), split, cache)
        projection = project_trial(trial, settings=ProjectionSettings("features"), cache=cache)
        panels.append(projection.create_chart(recipe.title, np.arange(len(subset.people))))
        separations[recipe.title] = trial.separation
    best_title = max(separations, key=separations.__getitem__)
    values = ", ".join(f"{title} {value:.1f}" for title, value in separations.items())
    caption = create_caption(subset, protocol.describe(subset), recipes)
    return Panels("Figure 2. Five people's test images on two features", panels, caption), (
        "Figure 2: the paper finds KDCV's classes the best separated; here those of "
        f"{best_title} are (separation: {values})."
    )


def _reproduce_kica_paper(dataset: Dataset, seed: int, cache: FeatureCache) -> ReportBuilders:
    subset = dataset.select_rows(np.flatnonzero(dataset.labels < _KICA_PERSON_COUNT))
    (split,) = _KICA_PROTOCOL.create_splits(subset)
    trials: list[Trial] = []
    for method in ("ica", "kica"):
        recipe = PRESETS["kica-paper"][1].changed(method=method, seed=seed)
        trials.append(run_trial(subset, recipe, split, cache))
        yield partial(_create_kica_report, tuple(trials), cache)


def _create_kica_report(trials: tuple[Trial, ...], cache: FeatureCache) -> Report:
    dataset, rows, measured = trials[0].dataset, [], {}
    for trial in trials:
        model, title = trial.model, trial.recipe.title
        train_accuracy = score_model(model, dataset, model.rows, cache).accuracy
        values = train_accuracy, trial.accuracy, model.seconds
        measured[title] = dict(zip(_KICA_RESULT_KEYS, values, strict=True))
        rows += [[f"{title}, measured", *values], [f"{title}, published", *KICA_PUBLISHED[title]]]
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
        title: dict(zip(_KICA_RESULT_KEYS, row, strict=True))
        for title, row in KICA_PUBLISHED.items()
    }
    split_text = _KICA_PROTOCOL.describe(dataset)
    caption = create_caption(dataset, split_text, [trial.recipe for trial in trials])
    heading = ["Method", "Training (%)", "Test (%)", "Time (s)"]
    return Report(
        "Yin, Gong, Li, Liang and Zhang (2005): KICA",
        text,
        [Table("Table 2. Accuracy", heading, rows, caption=caption)],
        [_create_reconstructions(trials, caption, cache)],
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


def _create_reconstructions(
    trials: tuple[Trial, ...], caption: str, cache: FeatureCache
) -> Montage:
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
