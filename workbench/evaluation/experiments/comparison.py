"""Identification accuracy of recipes on shared splits, with a paired test."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.datasets.splits import Split, SplitProtocol, get_groups_by_person
from workbench.evaluation import statistics
from workbench.evaluation.experiments import charts
from workbench.evaluation.experiments.experiment import (
    LabeledEvaluation,
    ReportBuilders,
    SplitExperiment,
    collect_notes,
    create_evaluation_caption,
)
from workbench.evaluation.experiments.score_export import ScoredExperiment, ScoreWriter
from workbench.evaluation.split_runner import Evaluation, Evaluator, Rates, compute_p_value
from workbench.features.cache import FeatureCache
from workbench.recognition.equivalence import explain_equivalence
from workbench.reporting.report import Chart, Estimate, Report, Table, find_best_cells
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError

CURVES = {
    "training-size": "Training images per person",
    "features": "Number of features",
    "rank": "Rank",
}
MISSING_VALUE = "(none)"

_MAX_RANK = 20
_MAX_TRAIN_SIZES = 10


@dataclass(frozen=True)
class Comparison(SplitExperiment, ScoredExperiment):
    """Recipes on shared splits, with accuracy against one of `CURVES`.

    With `tune`, each split selects its settings from its own training images.
    """

    kind = "compare"

    curve: str = "rank"
    tune: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.curve not in CURVES:
            raise WorkbenchError(f"curve must be one of {', '.join(CURVES)}; got {self.curve!r}.")

    @property
    def title(self) -> str:
        name = "Comparison" if len(self.recipes) > 1 else "Evaluation"
        return f"{name} by {self.protocol.group_by}" if self.protocol.group_by else name

    def run(
        self, dataset: Dataset, cache: FeatureCache | None = None, writer: ScoreWriter | None = None
    ) -> ReportBuilders:
        cache = FeatureCache() if cache is None else cache
        sized_protocols = {}
        if self.curve == "training-size":
            sized_protocols = create_sized_protocols(
                dataset, self.protocol, _get_train_sizes(dataset)
            )
        splits = self.protocol.create_splits(dataset)
        sink = writer.create_matrix_sink(dataset, self.resolve_titles(dataset)) if writer else None
        evaluator = Evaluator(
            dataset, splits, cache, self.tune, True, self.curve == "features", sink
        )
        evaluations: list[Evaluation] = []
        for evaluations in evaluator.evaluate_recipes(self.recipes):
            yield partial(self._create_report, dataset, splits, evaluations, {})
        by_size: dict[int, list[Evaluation]] = {}
        for size, protocol in sized_protocols.items():
            evaluator = Evaluator(dataset, protocol.create_splits(dataset), cache, self.tune, False)
            for by_size[size] in evaluator.evaluate_recipes(self.recipes):
                yield partial(self._create_report, dataset, splits, evaluations, dict(by_size))

    def _create_report(
        self,
        dataset: Dataset,
        splits: Sequence[Split],
        evaluations: list[Evaluation],
        by_size: Mapping[int, list[Evaluation]],
    ) -> Report:
        labeled = self.label_evaluations(evaluations)
        valid = [each for each in labeled if not each.evaluation.error]
        split_text = self.describe_splits(dataset, len(valid[0].evaluation.results), len(splits))
        tuned_text = "; tuned on each training set" if self.tune else ""
        caption = create_evaluation_caption(dataset, split_text + tuned_text, valid)
        p_values, verdict = _test_against_best(dataset, valid)
        entries = {
            each.title: {"title": each.title, **each.evaluation.as_dict()}
            | {"p_value": p_values.get(each.title), "fingerprint": dataset.fingerprint}
            for each in labeled
        }
        tables, figures = [_create_summary_table(valid, p_values, caption)], []

        def add_curves(
            key: str, title: str, axis_label: str, curves: dict[str, dict[Any, Rates]], caption: str
        ) -> Chart:
            """Add a table and the JSON values of `curves`, and return their chart."""
            cells = {
                name: {x: charts.create_estimate(rates) for x, rates in points.items()}
                for name, points in curves.items()
            }
            for name, estimates in cells.items():
                entries[name][key] = {str(x): estimate.mean for x, estimate in estimates.items()}
            tables.append(charts.create_grid_table(title, axis_label, cells, caption))
            series = [
                charts.create_band_series(each.title, each.style, curves[each.title])
                for each in valid
                if each.title in curves
            ]
            return Chart(title, axis_label, "Accuracy (%)", series, caption=caption)

        if field_name := self.protocol.group_by:
            curves = {each.title: _get_group_rates(dataset, field_name, each) for each in valid}
            counts = {value: int(rates[1].sum()) for value, rates in curves[valid[0].title].items()}
            chart = add_curves("groups", f"Accuracy by {field_name}", field_name, curves, caption)
            series = [replace(each, x=np.arange(len(counts))) for each in chart.series]
            figures.append(replace(chart, series=series, x_categories=list(counts)))
            tables[-1] = replace(tables[-1], caption=f"{caption} {_format_counts(counts)}")
            for each in valid:
                entries[each.title]["group_counts"] = counts
        curves = {
            each.title: points
            for index, each in enumerate(labeled)
            if not each.evaluation.error
            and (points := self._get_curve_points(dataset, each.evaluation, index, by_size))
        }
        if curves:
            curve_caption, label = caption, CURVES[self.curve]
            if self.curve == "training-size":
                size_text = describe_sized_protocol(dataset, self.protocol) + tuned_text
                curve_caption = create_evaluation_caption(dataset, size_text, valid)
            title = f"Accuracy against {label.lower()}"
            figures.append(add_curves("curve", title, label, curves, curve_caption))
        score_sets = [(each.title, each.style, each.evaluation.scores) for each in valid]
        figures += charts.create_verification_charts(score_sets, caption)
        text = [caption, *verdict, *explain_equal_results(dataset, splits[0], valid)]
        text += collect_notes(labeled)
        if self.tune:
            for each in valid:
                results = each.evaluation.results
                entries[each.title]["tuned"] = [result.recipe.get_changes() for result in results]
                text += _describe_tuning(each)
        data = {"results": list(entries.values()), **self.describe_source(dataset)}
        recipes = [evaluation.recipe.as_dict() for evaluation in evaluations]
        return Report(self.title, text, tables, figures, recipes, data)

    def _get_curve_points(
        self,
        dataset: Dataset,
        evaluation: Evaluation,
        index: int,
        by_size: Mapping[int, list[Evaluation]],
    ) -> dict[Any, Rates]:
        if self.curve == "training-size":
            sized = {size: evaluations[index] for size, evaluations in by_size.items()}
            return {size: each.get_rates() for size, each in sized.items() if not each.error}
        if self.curve == "features":
            return get_feature_rates(evaluation)
        ranks = range(1, min(len(dataset.people), _MAX_RANK) + 1)
        return {rank: evaluation.get_rates(rank) for rank in ranks}


def get_feature_rates(evaluation: Evaluation) -> dict[int, Rates]:
    """Return the accuracies at each number of features that every split has."""
    curves = [result.feature_accuracies for result in evaluation.results]
    return {
        count: (np.array([curve[count] for curve in curves]), evaluation.test_counts)
        for count in curves[0]
        if all(count in curve for curve in curves)
    }


def create_sized_protocols(
    dataset: Dataset, protocol: SplitProtocol, sizes: Sequence[int]
) -> dict[int, SplitProtocol]:
    """Return `protocol` with each number of training images per person in `sizes`."""
    if protocol.resolve_kind(dataset) not in ("random", "first"):
        raise WorkbenchError(
            "Varying the training images per person needs --split random or --split first."
        )
    return {size: replace(protocol, train_per_person=size) for size in sizes}


def describe_sized_protocol(dataset: Dataset, protocol: SplitProtocol) -> str:
    if protocol.resolve_kind(dataset) == "first":
        return "the first images of each person to train"
    return f"{protocol.repeats} random splits per training size, seed {protocol.seed}"


def _get_train_sizes(dataset: Dataset) -> list[int]:
    """Return sizes up to one less than the median number of images per person."""
    counts = [len(groups) for groups in get_groups_by_person(dataset.labels, dataset.groups)]
    max_size = max(1, int(np.median(counts)) - 1)
    if max_size <= _MAX_TRAIN_SIZES + 2:
        return list(range(1, max_size + 1))
    return sorted({round(size) for size in np.geomspace(1, max_size, _MAX_TRAIN_SIZES)})


def _get_group_rates(
    dataset: Dataset, field_name: str, labeled: LabeledEvaluation
) -> dict[str, Rates]:
    """Return the per-split accuracies of each tested value of the metadata field."""
    evaluation, values = labeled.evaluation, [*dataset.metadata_counts[field_name], ""]
    indices = {value: index for index, value in enumerate(dict.fromkeys(values))}
    row_indices = np.array([indices[value] for value in dataset.get_field(field_name)])
    splits: list[tuple[Array, Array]] = [(each.rows, each.ranks) for each in evaluation.results]
    if evaluation.is_leave_one_out:
        splits = [(evaluation.concatenate("rows"), evaluation.concatenate("ranks"))]
    counts = np.array([np.bincount(row_indices[rows], None, len(indices)) for rows, _ in splits])
    correct_counts = np.array(
        [np.bincount(row_indices[rows], ranks == 1, len(indices)) for rows, ranks in splits]
    )
    rates = {}
    for value, index in indices.items():
        if (is_tested := counts[:, index] > 0).any():
            tested = counts[is_tested, index]
            rates[value or MISSING_VALUE] = 100 * correct_counts[is_tested, index] / tested, tested
    return rates


def _format_counts(counts: Mapping[str, int]) -> str:
    if len(counts) > 12:
        return f"{min(counts.values()):,} to {max(counts.values()):,} tests per group."
    return f"Tests per group: {'; '.join(f'{value}: {n:,}' for value, n in counts.items())}."


def _test_against_best(
    dataset: Dataset, labeled: Sequence[LabeledEvaluation]
) -> tuple[dict[str, float], list[str]]:
    """Return the adjusted p-value of each recipe against the best, and a summary of them."""
    best = max(labeled, key=lambda each: each.evaluation.accuracy)
    others = [each for each in labeled if each is not best]
    if not others:
        return {}, []
    tests = [compute_p_value(dataset, best.evaluation, each.evaluation) for each in others]
    adjusted = statistics.adjust_p_values([p_value for p_value, _ in tests])
    p_values = {each.title: p_value for each, p_value in zip(others, adjusted, strict=True)}
    sentences = [f"No recipe scores higher than {best.title}."]
    for is_significant, text in ((True, "significant over"), (False, "not significant over")):
        level = statistics.SIGNIFICANCE_LEVEL
        if titles := [title for title, p in p_values.items() if (p < level) == is_significant]:
            sentences.append(f"Its lead is {text}: {'; '.join(titles)}.")
    test_names = " or ".join(sorted({name for _, name in tests}, key=str.lower))
    return p_values, [f"{' '.join(sentences)} (Paired {test_names}, Holm-adjusted, 5% level.)"]


def explain_equal_results(
    dataset: Dataset, split: Split, labeled: Sequence[LabeledEvaluation]
) -> Iterator[str]:
    """Yield a note for recipes that are mathematically the same or that predict identically."""
    class_sizes = np.unique(dataset.labels[split.train], return_counts=True)[1]
    explained = set()
    for first, second in combinations(labeled, 2):
        recipes = first.evaluation.recipe, second.evaluation.recipe
        if explanation := explain_equivalence(*recipes, class_sizes):
            explained.add(frozenset((first.title, second.title)))
            yield f"{first.title} and {second.title}: {explanation}"
    titles_by_predictions: dict[bytes, list[str]] = {}
    for each in labeled:
        if each.evaluation.accuracy < 100:
            predictions = each.evaluation.concatenate("predicted_labels").tobytes()
            titles_by_predictions.setdefault(predictions, []).append(each.title)
    for titles in titles_by_predictions.values():
        if len(titles) > 1 and frozenset(titles) not in explained:
            yield f"{' and '.join(titles)} make identical predictions on every test image."


def _describe_tuning(labeled: LabeledEvaluation) -> list[str]:
    results = labeled.evaluation.results
    choices = Counter(result.recipe.describe() for result in results).most_common(3)
    return [
        f"{labeled.title}: tuned to {choice} in {count} of {len(results)} splits."
        for choice, count in choices
    ]


def _create_summary_table(
    labeled: Sequence[LabeledEvaluation], p_values: Mapping[str, float], caption: str
) -> Table:
    heading = ["Recipe", "Accuracy (%)", "Correct", "Tested", "EER (%)", "Training (ms)"]
    rows = []
    for each in labeled:
        values = each.evaluation.as_dict()
        accuracy: Estimate = charts.create_estimate(each.evaluation.get_rates())
        row = [each.title, accuracy, values["correct"], values["tested"], values["eer"]]
        row.append(max(1, round(1000 * values["seconds"])))
        if p_values:
            p_value = p_values.get(each.title)
            row.append(
                None if p_value is None else "< 0.001" if p_value < 0.001 else f"{p_value:.3f}"
            )
        rows.append(row)
    best = find_best_cells(rows, {1: True, 4: False})
    heading += ["p against best"] if p_values else []
    return Table("Accuracy", heading, rows, caption=caption, best=best)
