"""Accuracy or EER against one recipe setting, or against a degradation of the test images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.evaluation.experiments import charts
from workbench.evaluation.experiments.captions import create_caption, create_titles
from workbench.evaluation.experiments.comparison import (
    CURVES,
    create_sized_protocols,
    describe_sized_protocol,
)
from workbench.evaluation.experiments.experiment import (
    LabeledEvaluation,
    ReportBuilders,
    SplitExperiment,
    collect_notes,
)
from workbench.evaluation.perturbations import PERTURBATIONS, Perturbation, perturb_faces
from workbench.evaluation.recipe_sets import uses_setting
from workbench.evaluation.split_runner import Evaluation, Evaluator, Rates
from workbench.features.cache import FeatureCache
from workbench.methods.parameters import Parameter, format_value
from workbench.recognition.recipe import AUTO_FEATURES, SETTINGS, Recipe
from workbench.reporting.report import Chart, Estimate, Report, Series
from workbench.utils.errors import WorkbenchError

METRICS = {"accuracy": "Accuracy", "eer": "EER"}
MAX_VALUES = 200

_TRAIN_SIZE = Parameter(
    "train_per_person", CURVES["training-size"], int, 1, "", (1, 1_000_000), (1, 5)
)
# A sweep has one curve per method, uses one set of aligned faces, and has no verifier.
_FIXED_SETTINGS = ("method", "finder", "false_accept")
_DEFAULT_VALUE_COUNT = 7
_LOG_AXIS_RATIO = 16

# Evaluations indexed by recipe, then by value.
type _Grid = list[list[Evaluation]]


def _get_declaration(variable: str) -> Parameter | Perturbation:
    declarations: dict[str, Parameter | Perturbation] = {
        **{name: setting for name, setting in SETTINGS.items() if name not in _FIXED_SETTINGS},
        _TRAIN_SIZE.name: _TRAIN_SIZE,
        **PERTURBATIONS,
    }
    if variable not in declarations:
        raise WorkbenchError(
            f"Cannot sweep {variable!r:.40}; the variables are {', '.join(declarations)}."
        )
    return declarations[variable]


def _is_relevant(variable: str, recipe: Recipe) -> bool:
    return variable not in SETTINGS or uses_setting(recipe, variable)


def get_sweep_variables(recipes: Sequence[Recipe]) -> dict[str, str]:
    """Return the title of each variable that affects at least one of `recipes`."""
    settings = sorted(SETTINGS.values(), key=lambda setting: setting.name != "gamma_scale")
    return {
        setting.name: setting.label
        for setting in (*settings, _TRAIN_SIZE)
        if setting.name not in _FIXED_SETTINGS
        and any(_is_relevant(setting.name, recipe) for recipe in recipes)
    } | {name: perturbation.title for name, perturbation in PERTURBATIONS.items()}


def get_default_values(variable: str, recipes: Sequence[Recipe] = ()) -> tuple[Any, ...]:
    """Return values that span the useful range of `variable`."""
    declaration = _get_declaration(variable)
    if isinstance(declaration, Perturbation):
        return tuple(map(float, declaration.default_values))
    if declaration.choices:
        return tuple(choice for choice in declaration.choices if choice != AUTO_FEATURES)
    if declaration.kind is bool:
        return False, True
    if declaration.kind is str:
        return "12x14", "23x28", "46x56", "92x112"
    low, high = declaration.slider or (0, 4)
    if low <= 0 or high < _LOG_AXIS_RATIO * low:
        values = np.linspace(low, high, 5 if low <= 0 else _DEFAULT_VALUE_COUNT + 1)
    elif low * high == 1:
        values = 2.0 ** np.arange(np.log2(low), np.log2(high) + 1)
        return tuple(values.tolist())
    elif high >= 10_000 * low:
        values = 10.0 ** np.arange(np.ceil(np.log10(low)), np.log10(high) + 1)
    else:
        values = np.geomspace(low, high, _DEFAULT_VALUE_COUNT)
    rounded = (round(v) if declaration.kind is int else float(f"{v:.2g}") for v in values)
    return tuple(dict.fromkeys(rounded))


def parse_values(variable: str, text: str) -> tuple[Any, ...]:
    """Parse a comma-separated list of values of `variable`."""
    declaration = _get_declaration(variable)
    return tuple(declaration.parse_value(part.strip()) for part in text.split(",") if part.strip())


def _format_sweep_value(value: Any) -> str:
    return (
        format_value(value).removesuffix(".0") if isinstance(value, float) else format_value(value)
    )


def format_values(values: Sequence[Any]) -> str:
    """Invert `parse_values`."""
    return ",".join(map(_format_sweep_value, values))


def _get_eer_rates(evaluation: Evaluation) -> Rates | None:
    if evaluation.is_leave_one_out:
        curves, counts = [evaluation.roc], evaluation.test_counts.sum(keepdims=True)
    else:
        curves = [result.scores.roc if result.scores else None for result in evaluation.results]
        counts = evaluation.test_counts
    return (np.array([roc.eer for roc in curves if roc]), counts) if all(curves) else None


@dataclass(frozen=True)
class Sweep(SplitExperiment):
    """One curve per recipe of `metric` against `variable`, on shared splits.

    `variable` is a recipe setting, "train_per_person" or a key of `PERTURBATIONS`. A recipe that
    does not have the setting gives a constant reference line.
    """

    kind = "sweep"

    variable: str
    values: tuple[Any, ...]
    metric: str = "accuracy"

    def __post_init__(self) -> None:
        super().__post_init__()
        declaration = _get_declaration(self.variable)
        if not 1 <= len(self.values) <= MAX_VALUES:
            raise WorkbenchError(f"A sweep takes 1 to {MAX_VALUES} values; got {len(self.values)}.")
        values = tuple(dict.fromkeys(map(declaration.validate_value, self.values)))
        object.__setattr__(self, "values", values)
        if self.metric not in METRICS:
            raise WorkbenchError(f"metric must be {' or '.join(METRICS)}; got {self.metric!r}.")
        if not any(_is_relevant(self.variable, recipe) for recipe in self.recipes):
            raise WorkbenchError(
                f"{self.variable} has no effect on {self.recipes[0].describe()}; choose a method "
                "and kernel that use it."
            )

    @property
    def title(self) -> str:
        name = self.variable.replace("_", " ")
        return f"{METRICS[self.metric]} against {name}"

    def run(self, dataset: Dataset, cache: FeatureCache | None = None) -> ReportBuilders:
        cache = FeatureCache() if cache is None else cache
        if self.variable == _TRAIN_SIZE.name:
            split_text = describe_sized_protocol(dataset, self.protocol)
            for grid in self._sweep_train_size(dataset, cache):
                yield partial(self._create_report, dataset, grid, split_text)
            return
        splits = self.protocol.create_splits(dataset)
        evaluator = Evaluator(dataset, splits, cache, keep_scores=self.metric == "eer")
        sweep = self._sweep_perturbation if self.variable in PERTURBATIONS else self._sweep_setting

        def create_report(grid: _Grid) -> Report:
            completed_count = max(len(each.results) for row in grid for each in row)
            split_text = self.describe_splits(dataset, completed_count, len(splits))
            return self._create_report(dataset, grid, split_text)

        for grid in sweep(evaluator):
            yield partial(create_report, grid)

    def _sweep_perturbation(self, evaluator: Evaluator) -> Iterator[_Grid]:
        faces, seed = evaluator.dataset.faces, self.protocol.seed
        probe_sets = [perturb_faces(faces, self.variable, value, seed) for value in self.values]
        return evaluator.evaluate_probe_sets(self.recipes, probe_sets)

    def _sweep_setting(self, evaluator: Evaluator) -> Iterator[_Grid]:
        recipe_grid = [
            [
                recipe.changed(**{self.variable: value})
                if uses_setting(recipe, self.variable)
                else recipe
                for value in self.values
            ]
            for recipe in self.recipes
        ]
        # Ordered by value, so that recipes with the same features run one after another.
        recipes = list(
            dict.fromkeys(r for column in zip(*recipe_grid, strict=True) for r in column)
        )
        for evaluations in replace(evaluator, shares_measures=True).evaluate_recipes(recipes):
            by_recipe = dict(zip(recipes, evaluations, strict=True))
            yield [[by_recipe[recipe] for recipe in row] for row in recipe_grid]

    def _sweep_train_size(self, dataset: Dataset, cache: FeatureCache) -> Iterator[_Grid]:
        protocols = create_sized_protocols(dataset, self.protocol, self.values).values()
        split_lists = [protocol.create_splits(dataset) for protocol in protocols]  # Fails early.
        columns: list[list[Evaluation]] = []
        for splits in split_lists:
            evaluator = Evaluator(dataset, splits, cache, keep_scores=self.metric == "eer")
            *_, column = evaluator.evaluate_recipes(self.recipes)
            columns.append(column)
            yield [list(row) for row in zip(*columns, strict=True)]

    def _reset_variable(self, recipe: Recipe) -> Recipe:
        """Return `recipe` with the swept setting at its default, so that no title names it."""
        declaration = recipe.declarations.get(self.variable)
        return recipe.changed(**{self.variable: declaration.default}) if declaration else recipe

    def _get_rates(self, evaluation: Evaluation) -> Rates | None:
        if evaluation.error:
            return None
        return _get_eer_rates(evaluation) if self.metric == "eer" else evaluation.get_rates()

    def _create_report(self, dataset: Dataset, grid: _Grid, split_text: str) -> Report:
        recipes = [self._reset_variable(row[0].recipe) for row in grid]
        titles = create_titles(recipes, self.titles)
        network_recipes = [each.recipe for row in grid for each in row if not each.error]
        caption = create_caption(
            dataset, split_text, recipes, titles, [self.variable], network_recipes
        )
        if self.variable in PERTURBATIONS:
            caption += " Only the test images are degraded."
        is_numeric = all(type(value) in (int, float) for value in self.values)
        labels = list(map(_format_sweep_value, self.values))
        positions = self.values if is_numeric else range(len(labels))
        series: list[Series] = []
        cells: dict[str, dict[Any, Estimate | float]] = {}
        entries, labeled, text = [], [], [caption]
        for title, style, row in zip(titles, self.get_styles(), grid, strict=True):
            rates = list(map(self._get_rates, row))
            estimates = [each and charts.create_estimate(each) for each in rates]
            entries.append(self._create_entry(title, row, estimates))
            if points := {x: each for x, each in zip(positions, rates, strict=False) if each}:
                series.append(charts.create_band_series(title, style, dict(sorted(points.items()))))
                cells[title] = {k: each for k, each in zip(labels, estimates, strict=False) if each}
            is_partial_failure = not all(each.error for each in row)
            for label, each in zip(labels, row, strict=False):
                suffix = f" at {self.variable} {label}" if each.error and is_partial_failure else ""
                labeled.append(LabeledEvaluation(title + suffix, style, each))
            if not _is_relevant(self.variable, row[0].recipe):
                text.append(f"{title} does not depend on {self.variable}, so its line is constant.")
        if not series:
            raise WorkbenchError("The EER needs impostor scores; add a second person.")
        x_label = _get_declaration(self.variable).label
        chart = Chart(self.title, x_label, f"{METRICS[self.metric]} (%)", series, caption=caption)
        if not is_numeric:
            chart = replace(chart, x_categories=labels)
        elif self.variable in SETTINGS and 0 < _LOG_AXIS_RATIO * min(self.values) <= max(
            self.values
        ):
            chart = replace(chart, x_scale="log")
        table = charts.create_grid_table(self.title, x_label, cells, caption, self.metric != "eer")
        data = {"results": entries, "variable": self.variable, "metric": self.metric}
        data |= self.describe_source(dataset) | {"split": split_text}
        text += collect_notes(labeled)
        return Report(self.title, text, [table], [chart], [r.as_dict() for r in recipes], data)

    def _create_entry(
        self, title: str, row: list[Evaluation], estimates: list[Estimate | None]
    ) -> dict[str, Any]:
        entry = {
            "title": title,
            "values": list(self.values[: len(row)]),
            "accuracy": [None if each.error else each.accuracy for each in row],
            "std": [each and (each.std or 0.0) for each in estimates],
            "recipe": self._reset_variable(row[0].recipe).as_dict(),
        }
        if self.metric == "eer":
            entry["eer"] = [each and each.mean for each in estimates]
        if error := next((each.error for each in row if each.error), ""):
            entry["error"] = error
        return entry
