"""Accuracy or EER against a setting or a degradation of the test images, and auto-tune's grid."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from workbench.datasets.splits import Split
from workbench.evaluation.experiments import charts
from workbench.evaluation.experiments.captions import create_caption, create_titles
from workbench.evaluation.experiments.comparison import (
    create_sized_protocols,
    describe_sized_protocol,
)
from workbench.evaluation.experiments.experiment import (
    Experiment,
    ReportBuilder,
    ReportBuilders,
    describe_progress,
    group_notes,
)
from workbench.evaluation.experiments.request import METRICS
from workbench.evaluation.perturbations import PERTURBATIONS, perturb_faces
from workbench.evaluation.results import Evaluation, Rates
from workbench.evaluation.split_runner import SplitRunner
from workbench.evaluation.sweep_variables import (
    IMAGE_VARIABLES,
    LOG_AXIS_RATIO,
    TRAIN_SIZE,
    format_values,
    get_sweep_variables,
)
from workbench.evaluation.tuning import GridSearchResult, search_grid
from workbench.recognition.recipe import Recipe
from workbench.reporting.report import Chart, HeatMap, Report
from workbench.utils.errors import WorkbenchError
from workbench.utils.progress import get_final_result

# Evaluations indexed by recipe, then by value.
type _Grid = list[list[Evaluation]]


def sweep_variable(experiment: Experiment) -> ReportBuilders:
    """Draw one curve per recipe. A recipe without the setting gives a constant reference line."""
    request, dataset = experiment.request, experiment.dataset
    protocol, keep_scores = request.protocol, request.metric == "eer"
    if request.variable in IMAGE_VARIABLES:
        dataset.require_images(f"Sweeping {request.variable}")
    if request.variable == TRAIN_SIZE.name:
        protocols = create_sized_protocols(dataset, protocol, request.values).values()
        split_text, columns = describe_sized_protocol(dataset, protocol), []
        for splits in [each.create_splits(dataset) for each in protocols]:  # Fails before any fit.
            columns.append(
                get_final_result(experiment.evaluate_splits(splits, keep_scores=keep_scores))
            )
            grid = [list(row) for row in zip(*columns, strict=True)]
            yield partial(_create_report, experiment, grid, split_text, 0)
        return
    splits, split_text = protocol.create_splits(dataset), protocol.describe(dataset)
    sweep = _sweep_perturbation if request.variable in PERTURBATIONS else _sweep_setting
    for grid in sweep(experiment, splits, keep_scores):
        yield partial(_create_report, experiment, grid, split_text, len(splits))


def _sweep_perturbation(
    experiment: Experiment, splits: Sequence[Split], keep_scores: bool
) -> Iterator[_Grid]:
    request, faces = experiment.request, experiment.dataset.faces
    count, seed = len(request.values), request.protocol.seed
    probe_sets = [perturb_faces(faces, request.variable, value, seed) for value in request.values]
    for evaluations in experiment.evaluate_splits(
        splits, keep_scores=keep_scores, probe_sets=probe_sets
    ):
        yield [[replace(e, results=e.results[i::count]) for i in range(count)] for e in evaluations]


def _sweep_setting(
    experiment: Experiment, splits: Sequence[Split], keep_scores: bool
) -> Iterator[_Grid]:
    request = experiment.request
    recipe_grid = [
        [_set_variable(recipe, request.variable, value) for value in request.values]
        for recipe in request.recipes
    ]
    # Ordered by value, so that recipes with the same features run one after another.
    recipes = list(dict.fromkeys(r for column in zip(*recipe_grid, strict=True) for r in column))
    runner = SplitRunner(
        experiment.dataset, splits, experiment.cache, keep_scores=keep_scores, shares_measures=True
    )
    for evaluations in runner.evaluate_recipes(recipes):
        by_recipe = dict(zip(recipes, evaluations, strict=True))
        yield [[by_recipe[recipe] for recipe in row] for row in recipe_grid]


def _set_variable(recipe: Recipe, variable: str, value: Any) -> Recipe:
    return recipe.changed(**{variable: value}) if recipe.uses_setting(variable) else recipe


def _get_rates(evaluation: Evaluation, metric: str) -> Rates | None:
    if evaluation.error:
        return None
    accuracies, counts = evaluation.get_rates()
    if metric == "accuracy":
        return accuracies, counts
    curves = [scores.roc for scores in evaluation.get_split_scores()]
    return (np.array([roc.eer for roc in curves if roc]), counts) if all(curves) else None


def _create_report(
    experiment: Experiment, grid: _Grid, split_text: str, split_count: int
) -> Report:
    request, evaluations = experiment.request, [each for row in grid for each in row]
    variable, values, metric = request.variable, request.values, request.metric
    is_setting = variable not in (TRAIN_SIZE.name, *PERTURBATIONS)
    recipes = [row[0].recipe for row in grid]
    for index, recipe in enumerate(recipes):
        if declaration := recipe.declarations.get(variable):  # So that no title names its value.
            recipes[index] = recipe.changed(**{variable: declaration.default})
    titles, labels = create_titles(recipes, request.titles), format_values(values)
    variants = [each.recipe for each in evaluations if not each.error]
    progress_text = split_text + describe_progress(evaluations, split_count)
    caption = create_caption(
        experiment.dataset, progress_text, recipes, titles, [variable], variants
    )
    caption += " Only the test images are degraded." * (variable in PERTURBATIONS)
    data = {"variable": variable, "metric": metric, "split": split_text}
    builder = ReportBuilder(request.title, caption, {}, data, [])
    is_numeric = all(type(value) in (int, float) for value in values)
    positions = values if is_numeric else range(len(labels))
    series, cells, labeled = [], {}, []
    for title, style, recipe, row in zip(
        titles, experiment.styles.values(), recipes, grid, strict=True
    ):
        rates = [_get_rates(each, metric) for each in row]
        estimates = [each and charts.create_estimate(each) for each in rates]
        builder.entries[title] = entry = {
            "values": list(values[: len(row)]),
            "accuracy": [None if each.error else each.accuracy for each in row],
            "std": [each and (each.std or 0.0) for each in estimates],
            "recipe": recipe.as_dict(),
        }
        if metric == "eer":
            entry["eer"] = [each and each.mean for each in estimates]
        if errors := [each.error for each in row if each.error]:
            entry["error"] = errors[0]
        if points := {x: each for x, each in zip(positions, rates, strict=False) if each}:
            series.append(charts.create_band_series(title, style, dict(sorted(points.items()))))
            cells[title] = dict(zip(labels, estimates, strict=False))
        for label, each in zip(labels, row, strict=False):
            is_gap = each.error and len(errors) < len(row)
            labeled.append((f"{title} at {variable} {label}" if is_gap else title, each))
        if is_setting and not recipe.uses_setting(variable):
            builder.text.append(f"{title} does not depend on {variable}, so its line is constant.")
    if not series:
        raise WorkbenchError("The EER needs impostor scores; add a second person.")
    x_label = get_sweep_variables(request.recipes)[variable].label
    chart = Chart(request.title, x_label, f"{METRICS[metric]} (%)", series, caption=caption)
    if not is_numeric:
        chart = replace(chart, x_categories=labels)
    elif is_setting and 0 < LOG_AXIS_RATIO * min(values) <= max(values):
        chart = replace(chart, x_scale="log")
    builder.tables = [
        charts.create_grid_table(chart.title, x_label, cells, caption, metric != "eer")
    ]
    builder.figures, builder.notes = [chart], group_notes(labeled)
    return builder.create_report()


def search_settings(experiment: Experiment) -> ReportBuilders:
    """Run auto-tune on the training images of one split, and report its grid."""
    request, dataset = experiment.request, experiment.dataset
    if request.fold > len(splits := request.protocol.create_splits(dataset)):
        raise WorkbenchError(f"fold must be from 1 to {len(splits)}; got {request.fold}.")
    rows = splits[request.fold - 1].train
    for result in search_grid(dataset, request.recipes[0], rows, experiment.cache):
        yield partial(_create_grid_report, experiment, result)


def _create_grid_report(experiment: Experiment, result: GridSearchResult) -> Report:
    request, dataset, recipe = experiment.request, experiment.dataset, result.initial_recipe
    split_text = (
        f"{request.protocol.describe(dataset)}; the training images of split {request.fold}"
    )
    method = f"Scored by {result.validation} on those images only."
    caption = f"{create_caption(dataset, split_text, [recipe], omitted=recipe.parameters)} {method}"
    rows, columns = list(result.rows.steps), list(result.columns.steps)
    labels = result.columns.title, result.rows.title, "Accuracy (%)"
    title = f"Auto-tune of {recipe.title}"
    heat_map = HeatMap(title, result.accuracy, columns, rows, *labels, caption)
    data = {
        "rows": rows,
        "columns": columns,
        "accuracy": [[None if np.isnan(x) else x for x in row] for row in result.accuracy.tolist()],
        "initial_accuracy": result.initial_accuracy,
        "validation": result.validation,
        "recipe": result.selected_recipe and result.selected_recipe.as_dict(),
        "split": split_text,
    }
    text = [caption, result.summary]
    return Report(request.title, text, [heat_map.to_table()], [heat_map], [recipe.as_dict()], data)
