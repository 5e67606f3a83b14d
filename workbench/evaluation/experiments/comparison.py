"""Identification accuracy of recipes on shared splits, with paired tests."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.datasets.splits import Split, SplitProtocol, get_groups_by_person
from workbench.evaluation.experiments import charts
from workbench.evaluation.experiments.experiment import Experiment, ReportBuilder, ReportBuilders
from workbench.evaluation.experiments.request import CURVES
from workbench.evaluation.results import Evaluation, Rates, compute_p_values
from workbench.evaluation.statistics import SIGNIFICANCE_LEVEL
from workbench.recognition.equivalence import explain_equivalence
from workbench.reporting.report import Chart, Report, Table, find_best_cells
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError

MISSING_VALUE = "(none)"
MARK = "*"
MARK_KEY = f"{MARK} Significantly below the best recipe (Holm-adjusted, 5% level)."

_MAX_RANK = 20
_MAX_TRAIN_SIZES = 10
_MAX_LISTED_COUNTS = 12
_P_VALUE_TITLE = "Pairwise p-values"


def compare_accuracy(experiment: Experiment) -> ReportBuilders:
    request, dataset = experiment.request, experiment.dataset
    sizes = _get_train_sizes(dataset) if request.curve == "training-size" else []
    sized_protocols = create_sized_protocols(dataset, request.protocol, sizes)
    splits = request.protocol.create_splits(dataset)
    sweep_features = request.curve == "features"
    for evaluations in experiment.evaluate_splits(splits, "", sweep_features=sweep_features):
        yield partial(_create_report, experiment, splits, evaluations, {})
    by_size: dict[int, list[Evaluation]] = {}
    for size, protocol in sized_protocols.items():
        sized_splits = protocol.create_splits(dataset)
        for by_size[size] in experiment.evaluate_splits(sized_splits, keep_scores=False):
            yield partial(_create_report, experiment, splits, evaluations, dict(by_size))


def _create_report(
    experiment: Experiment,
    splits: Sequence[Split],
    evaluations: list[Evaluation],
    by_size: Mapping[int, list[Evaluation]],
) -> Report:
    request, dataset = experiment.request, experiment.dataset
    protocol, valid = request.protocol, experiment.select_valid(evaluations)
    builder = experiment.start_report(evaluations, protocol.describe(dataset), len(splits))
    summarize_accuracy(builder, valid, dataset.groups, "Accuracy")
    if protocol.group_by:
        _add_groups(builder, experiment, valid, protocol.group_by)
    curves: dict[str, dict[Any, Rates]] = {title: {} for title in valid}
    caption, ranks = builder.caption, range(1, min(len(dataset.people), _MAX_RANK) + 1)
    if request.curve == "training-size":
        caption = experiment.create_caption(describe_sized_protocol(dataset, protocol), valid)
        for size, sized_evaluations in by_size.items():
            for title, each in experiment.select_valid(sized_evaluations).items():
                curves.setdefault(title, {})[size] = each.get_rates()
    elif request.curve == "features":
        curves = {title: get_feature_rates(each) for title, each in valid.items()}
    else:
        curves = {title: {r: each.get_rates(r) for r in ranks} for title, each in valid.items()}
    if curves := {title: points for title, points in curves.items() if points}:
        label = CURVES[request.curve]
        chart = Chart(
            f"Accuracy against {label.lower()}", label, "Accuracy (%)", (), caption=caption
        )
        _add_curves(builder, experiment, "curve", chart, curves)
    builder.figures += charts.create_verification_charts(valid, experiment.styles, builder.caption)
    builder.text += explain_equal_results(dataset, splits[0], valid)
    builder.tables.sort(key=lambda table: table.title == _P_VALUE_TITLE)
    return builder.create_report()


def _add_curves(
    builder: ReportBuilder,
    experiment: Experiment,
    key: str,
    chart: Chart,
    curves: Mapping[str, Mapping[Any, Rates]],
    marked_cells: Sequence[tuple[str, Any]] = (),
) -> None:
    """Add `curves` to the empty `chart`, to a table, and to each recipe's entry under `key`."""
    cells, series = {}, []
    for title, points in curves.items():
        cells[title] = {
            x: replace(charts.create_estimate(rates), mark=MARK * ((title, x) in marked_cells))
            for x, rates in points.items()
        }
        builder.entries[title][key] = {str(x): cell.mean for x, cell in cells[title].items()}
        positions = dict(enumerate(points.values())) if chart.x_categories else points
        series.append(charts.create_band_series(title, experiment.styles[title], positions))
    caption = f"{chart.caption} {MARK_KEY}" if marked_cells else chart.caption
    builder.text += [MARK_KEY] if marked_cells else []
    builder.tables.append(charts.create_grid_table(chart.title, chart.x_label, cells, caption))
    builder.figures.append(replace(chart, series=series))


def get_group_masks(dataset: Dataset, field_name: str) -> dict[str, Array]:
    """Return the mask of the rows with each value of a metadata field."""
    column = np.array(dataset.get_field(field_name))
    values = [*dataset.metadata_counts[field_name], ""]
    return {value or MISSING_VALUE: column == value for value in values}


def _add_groups(
    builder: ReportBuilder, experiment: Experiment, valid: dict[str, Evaluation], field_name: str
) -> None:
    """Add the accuracy of each tested value of the field, tested against that value's best."""
    curves: dict[str, dict[Any, Rates]] = {title: {} for title in valid}
    p_values: dict[str, dict[str, float | None]] = {title: {} for title in valid}
    counts, marked_cells = {}, []
    for value, mask in get_group_masks(experiment.dataset, field_name).items():
        selected = [each.select_probes(mask) for each in valid.values()]
        if not selected[0].results:
            continue
        counts[value] = len(selected[0].is_correct)
        matrix, _ = compute_p_values(selected, experiment.dataset.groups)
        against_best = matrix[np.argmax([each.accuracy for each in selected])].tolist()
        for title, each, p_value in zip(valid, selected, against_best, strict=True):
            curves[title][value] = each.get_rates()
            p_values[title][value] = None if np.isnan(p_value) else p_value
            marked_cells += [(title, value)] * (p_value < SIGNIFICANCE_LEVEL)
    caption = f"{builder.caption} {describe_group_counts(counts, 'tests')}"
    chart = Chart(f"Accuracy by {field_name}", field_name, "Accuracy (%)", (), caption=caption)
    chart = replace(chart, x_categories=list(counts))
    _add_curves(builder, experiment, "groups", chart, curves, marked_cells)
    for title in valid:
        builder.entries[title] |= {"group_counts": counts, "group_p_values": p_values[title]}


def describe_group_counts(counts: Mapping[str, int], noun: str) -> str:
    if len(counts) > _MAX_LISTED_COUNTS:
        return f"{min(counts.values()):,} to {max(counts.values()):,} {noun} per group."
    listed = "; ".join(f"{value}: {count:,}" for value, count in counts.items())
    return f"{noun.capitalize()} per group: {listed}."


def get_feature_rates(evaluation: Evaluation) -> dict[int, Rates]:
    """Return the accuracies at each number of features that every split has."""
    curves = [result.feature_accuracies for result in evaluation.results]
    test_counts = np.array([len(result.rows) for result in evaluation.results])
    return {
        count: (np.array([curve[count] for curve in curves]), test_counts)
        for count in curves[0]
        if all(count in curve for curve in curves)
    }


def create_sized_protocols(
    dataset: Dataset, protocol: SplitProtocol, sizes: Sequence[int]
) -> dict[int, SplitProtocol]:
    """Return `protocol` with each number of training images per person in `sizes`."""
    if sizes and protocol.resolve_kind(dataset) not in ("random", "first"):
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


def _format_p_value(p_value: float | None) -> str | None:
    return None if p_value is None else "< 0.001" if p_value < 0.001 else f"{p_value:.3f}"


def summarize_accuracy(
    builder: ReportBuilder, valid: dict[str, Evaluation], groups: Array, table_title: str
) -> None:
    """Add the table of accuracies, and the paired test of every two recipes."""
    matrix, test_names = compute_p_values(list(valid.values()), groups)
    best_title = max(valid, key=lambda title: valid[title].accuracy)
    heading = ["Recipe", "Accuracy (%)", "Correct", "Tested", "EER (%)", "Training (ms)"]
    heading += ["p against best"] * (len(valid) > 1)
    rows, p_value_rows = [], []
    for (title, each), matrix_row in zip(valid.items(), matrix.tolist(), strict=True):
        p_values = {other: p for other, p in zip(valid, matrix_row, strict=True) if other != title}
        entry = builder.entries[title]
        entry |= {"p_value": p_values.get(best_title), "p_values": p_values}
        row = [title, charts.create_estimate(each.get_rates()), entry["correct"], entry["tested"]]
        row += [entry["eer"], max(1, round(1000 * entry["seconds"]))]
        rows.append([*row, _format_p_value(entry["p_value"])][: len(heading)])
        p_value_rows.append([title, *(_format_p_value(p_values.get(other)) for other in valid)])
    best = find_best_cells(rows, {1: True, 4: False})
    builder.tables.append(Table(table_title, heading, rows, caption=builder.caption, best=best))
    if len(valid) == 1:
        return
    method = f"Paired {test_names}, Holm-adjusted over every pair of recipes"
    caption = f"{builder.caption} {method}."
    builder.tables.append(Table(_P_VALUE_TITLE, ["Recipe", *valid], p_value_rows, caption=caption))
    sentences = [f"No recipe scores higher than {best_title}."]
    p_values = builder.entries[best_title]["p_values"]
    for is_significant, text in ((True, "significant over"), (False, "not significant over")):
        if titles := [t for t, p in p_values.items() if (p < SIGNIFICANCE_LEVEL) == is_significant]:
            sentences.append(f"Its lead is {text}: {'; '.join(titles)}.")
    builder.text.append(f"{' '.join(sentences)} ({method}, 5% level.)")


def explain_equal_results(
    dataset: Dataset, split: Split, valid: dict[str, Evaluation]
) -> Iterator[str]:
    """Yield a note for recipes that are mathematically the same or that predict identically."""
    class_sizes = np.unique(dataset.labels[split.train], return_counts=True)[1]
    explained = set()
    for first, second in combinations(valid, 2):
        if text := explain_equivalence(valid[first].recipe, valid[second].recipe, class_sizes):
            explained.add(frozenset((first, second)))
            yield f"{first} and {second}: {text}"
    titles_by_predictions: dict[bytes, list[str]] = {}
    for title, each in valid.items():
        if each.accuracy < 100:
            predictions = each.concatenate("predicted_labels").tobytes()
            titles_by_predictions.setdefault(predictions, []).append(title)
    for titles in titles_by_predictions.values():
        if len(titles) > 1 and frozenset(titles) not in explained:
            yield f"{' and '.join(titles)} make identical predictions on every test image."
