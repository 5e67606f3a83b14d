"""He, Zhao and Zou (2006): Table 1 and Figures 1 and 2, on ORL."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.datasets.splits import SplitProtocol
from workbench.evaluation.experiments.captions import create_caption
from workbench.evaluation.experiments.charts import create_band_series
from workbench.evaluation.experiments.comparison import get_feature_rates
from workbench.evaluation.experiments.experiment import ReportBuilders
from workbench.evaluation.split_runner import Evaluation, Evaluator
from workbench.feature_space.projection import ProjectionSettings, project_trial
from workbench.features.cache import FeatureCache
from workbench.recognition.equivalence import create_paper_recipe
from workbench.recognition.recipe import PRESETS, Recipe
from workbench.recognition.trial import run_trial
from workbench.reporting.report import Chart, Panels, Report, Series, Table
from workbench.reporting.styles import get_method_styles
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError
from workbench.utils.progress import get_final_result

TRAIN_SIZES = range(2, 10)
REPEATS = 20
PUBLISHED = {
    "KDCV": (83.25, 90.50, 93.02, 95.53, 96.00, 97.33, 98.00, 98.75),
    "DCV": (83.81, 90.43, 92.29, 94.85, 95.06, 96.08, 95.94, 96.50),
    "KPCA+LDA": (79.13, 86.93, 89.85, 93.05, 93.31, 94.29, 96.19, 96.75),
}

_METHODS = ("kdcv", "dcv", "kpca-lda")
_FIGURE_TRAIN_SIZE = 5
_FIGURE_2_PERSON_COUNT = 5

# By method title, the accuracy at each of `TRAIN_SIZES` so far.
type Accuracies = Mapping[str, Sequence[float]]


def create_recipes(seed: int = 0) -> list[Recipe]:
    preset = PRESETS["kdcv-paper"][1].changed(seed=seed)
    return [create_paper_recipe(preset, method) for method in _METHODS]


def _evaluate_methods(
    dataset: Dataset, protocol: SplitProtocol, cache: FeatureCache, sweep_features: bool = False
) -> list[Evaluation]:
    splits = protocol.create_splits(dataset)
    evaluator = Evaluator(dataset, splits, cache, keep_scores=False, sweep_features=sweep_features)
    evaluations = get_final_result(evaluator.evaluate_recipes(create_recipes(protocol.seed)))
    if error := next((each.error for each in evaluations if each.error), ""):
        raise WorkbenchError(error)
    return evaluations


def measure_table_1(dataset: Dataset, seed: int, cache: FeatureCache) -> Iterator[Accuracies]:
    """Yield the accuracies after each column."""
    measured: dict[str, list[float]] = {title: [] for title in PUBLISHED}
    for size in TRAIN_SIZES:
        evaluations = _evaluate_methods(
            dataset, SplitProtocol("random", size, REPEATS, seed=seed), cache
        )
        measured = {e.recipe.title: [*measured[e.recipe.title], e.accuracy] for e in evaluations}
        yield measured


def reproduce_paper(dataset: Dataset, seed: int, cache: FeatureCache) -> ReportBuilders:
    for measured in measure_table_1(dataset, seed, cache):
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
    rows, series, sizes, recipes = [], [], np.array(TRAIN_SIZES), create_recipes(seed)
    for style, (title, values) in zip(get_method_styles(_METHODS), measured.items(), strict=True):
        rows.append([f"{title}, measured", *values, *[None] * (len(sizes) - len(values))])
        rows.append([f"{title}, published", *PUBLISHED[title]])
        series.append(Series(title, sizes[: len(values)], np.array(values), style))
        series.append(
            Series(f"{title}, published", sizes, np.array(PUBLISHED[title]), style, "dashed")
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
            "published": _index_by_size(PUBLISHED),
            "split": split_text,
        },
    )


def _describe_claim(claim: str, failing_sizes: Array) -> str:
    if not len(failing_sizes):
        return f"The paper finds that {claim}; that holds here."
    sizes = ", ".join(map(str, failing_sizes))
    return f"The paper finds that {claim}; here that fails at {sizes} images."


def _compare_with_published(measured: Accuracies) -> list[str]:
    kdcv, dcv, kpca_lda = (np.array(measured[title]) for title in PUBLISHED)
    sizes = np.array(TRAIN_SIZES)
    gaps = {title: np.array(measured[title]) - PUBLISHED[title] for title in PUBLISHED}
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
        caption=create_caption(dataset, protocol.describe(dataset), create_recipes(seed)),
    )
    ordered_count = ((kdcv.y > dcv.y) & (dcv.y > kpca_lda.y)).sum()
    return chart, (
        "Figure 1: the paper's order (KDCV leads DCV, and DCV leads KPCA+LDA) holds at "
        f"{ordered_count} of {len(kdcv.x)} numbers of features."
    )


def _create_figure_2(dataset: Dataset, seed: int, cache: FeatureCache) -> tuple[Panels, str]:
    """Train on the five people alone, and plot the first two features."""
    subset = dataset.select_rows(np.flatnonzero(dataset.labels < _FIGURE_2_PERSON_COUNT))
    protocol, recipes = (
        SplitProtocol("random", _FIGURE_TRAIN_SIZE, 1, seed=seed),
        create_recipes(seed),
    )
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
