"""Running an experiment from flags or keyword arguments, which have the same names."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any

from workbench.datasets.dataset import Dataset
from workbench.datasets.splits import SplitProtocol
from workbench.evaluation import recipe_sets
from workbench.evaluation.experiments.captions import get_import_notices
from workbench.evaluation.experiments.commands import get_flag
from workbench.evaluation.experiments.execution import compute_report
from workbench.evaluation.experiments.experiment_result import ExperimentResult
from workbench.evaluation.experiments.history import combine_datasets
from workbench.evaluation.experiments.pair_file import read_pair_file
from workbench.evaluation.experiments.request import KIND_OPTIONS, Request
from workbench.evaluation.experiments.score_export import check_scores_path
from workbench.evaluation.perturbations import PERTURBATIONS
from workbench.features.cache import FeatureCache
from workbench.features.embedding import set_embedding_model
from workbench.recognition.arguments import check_path
from workbench.recognition.loading import load_source
from workbench.recognition.plugins import load_plugins
from workbench.recognition.recipe import PRESETS, SETTINGS, Recipe, check_recipe
from workbench.reporting.export import check_report_directory
from workbench.utils.errors import WorkbenchError

SPLIT_OPTIONS = (
    *("split", "train_per_person", "repeats", "folds"),
    *("train_where", "test_where", "group_by"),
)
_IMPORT_OPTIONS = ("label_pattern", "label_column")
INPUT_OPTIONS = (*_IMPORT_OPTIONS, "preset", "plugin", "embedding_model", "cache")

# Each optional split setting, and the kinds of split that use it.
_SPLIT_OPTION_KINDS = {
    "train_per_person": ("random", "first"),
    "repeats": ("random",),
    "folds": ("k-fold",),
}
_EXTRA_OPTIONS = {
    "compare": ("scores", "pairs"),
    "verify": ("scores",),
    "sweep": ("parameter", "perturbation", "values"),
}


class ConflictingOptionsError(WorkbenchError):
    """Options were given that exclude each other."""


class Arguments:
    """The recipes and options of one call or command.

    `recipes` is None, or has `Recipe` values and variant texts; a mapping gives them titles. The
    `options` that `option_names` does not list are recipe settings. They modify `base`, or else
    the preset, the recipe of a model file, or the default.
    """

    def __init__(
        self,
        recipes: Any,
        options: Mapping[str, Any],
        option_names: Sequence[str],
        base: Recipe | None = None,
    ) -> None:
        self.options = {n: v for n, v in options.items() if n in option_names and v is not None}
        self.settings = {n: v for n, v in options.items() if n not in option_names}
        load_plugins(self.options.get("plugin", ()), entry_points=False)
        if "embedding_model" in self.options:
            set_embedding_model(check_path(self.options["embedding_model"], "embedding_model"))
        self.cache = self.options.get("cache", FeatureCache())
        if not isinstance(self.cache, FeatureCache):
            raise WorkbenchError(f"cache must be a FeatureCache; got {self.cache!r:.40}.")
        if (preset := self.options.get("preset")) not in (None, *PRESETS):
            raise WorkbenchError(f"preset must be one of {', '.join(PRESETS)}; got {preset!r:.40}.")
        self._base = PRESETS[preset][1] if preset else base
        self.titles = tuple(map(str, recipes)) if isinstance(recipes, Mapping) else ()
        self._sources = _list_recipe_sources(recipes)
        self._derive_recipes(self._base or Recipe())
        known = SETTINGS.keys() | {name for recipe in self.recipes for name in recipe.declarations}
        if unknown := self.settings.keys() - known:
            raise WorkbenchError(
                f"Unknown keyword argument {min(unknown)!r}; give a recipe setting or one of "
                f"{', '.join(option_names)}."
            )

    def _derive_recipes(self, base: Recipe) -> None:
        self.recipes: list[Recipe] = []
        for source in self._sources or [base]:
            if isinstance(source, str):
                variants = recipe_sets.parse_variants(source, base, self.settings)
                self.recipes += [
                    each for each in variants if self.titles or each not in self.recipes
                ]
            else:
                self.recipes.append(recipe_sets.apply_settings(check_recipe(source), self.settings))
        # A variant's own seed starts its method, and leaves the splits to the shared seed.
        is_variant = not self._sources or isinstance(self._sources[0], str)
        self.seed = self.settings.get("seed", (base if is_variant else self.recipes[0]).seed)

    def load_dataset(self, source: Any, adopts_recipe: bool = True) -> Dataset:
        """With `adopts_recipe`, the recipe of a model file becomes the base if none was named."""
        if isinstance(source, Dataset):
            return source
        finder = self.settings.get("finder", self.recipes[0].finder)
        if any(recipe.finder != finder for recipe in self.recipes):
            raise WorkbenchError(
                "The recipes share one set of faces; choose its finder with --finder."
            )
        import_options = {name: self.options.get(name) for name in _IMPORT_OPTIONS}
        dataset, stored = load_source(source, finder, cache=self.cache, **import_options)
        if stored and adopts_recipe and not self._base:
            self._derive_recipes(stored)
        return dataset

    def create_request(self, kind: str) -> Request:
        options = self.options
        split = {name: options[name] for name in SPLIT_OPTIONS if name in options}
        fields = {name: options[name] for name in KIND_OPTIONS[kind] if name in options}
        if "pairs" in options:
            defaults = Request.model_fields
            if names := [*split, *(n for n, v in fields.items() if v != defaults[n].default)]:
                raise ConflictingOptionsError(
                    f"pairs defines the protocol; omit {get_flag(names[0])} ({names[0]} in Python)."
                )
            kind = "pairs"
            fields["pair_list"] = read_pair_file(check_path(options["pairs"], "pairs"))
        if kind == "sweep":
            fields |= _parse_sweep_options(options)
        protocol = SplitProtocol(split.pop("split", "auto"), seed=self.seed, **split)
        return Request(kind, self.recipes, protocol, titles=self.titles, **fields)


def _list_recipe_sources(recipes: Any) -> list[Any]:
    if recipes is None:
        return []
    if isinstance(recipes, str) or not isinstance(recipes, Iterable):
        recipes = [recipes]
    sources = recipes.values() if isinstance(recipes, Mapping) else recipes
    if not (listed := [str(s) if isinstance(s, PathLike) else s for s in sources]):
        raise WorkbenchError("recipes is empty; give at least one Recipe.")
    return listed


def _parse_sweep_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Read "NAME", "NAME=V,V", `{name: values}` or `(name, values)`."""
    if ("parameter" in options) == ("perturbation" in options):
        raise ConflictingOptionsError("Give either parameter or perturbation.")
    argument, values = options.get("parameter", options.get("perturbation")), options.get("values")
    if isinstance(argument, Mapping) and len(argument) == 1:
        ((argument, values),) = argument.items()
    elif isinstance(argument, tuple | list) and len(argument) == 2:
        argument, values = argument
    if not isinstance(argument, str):
        raise WorkbenchError(f"The swept variable must be a name; got {argument!r:.60}.")
    name, separator, text = argument.partition("=")
    variable = name.strip().replace("-", "_")
    if "perturbation" in options and variable not in PERTURBATIONS:
        raise WorkbenchError(
            f"perturbation must be one of {', '.join(PERTURBATIONS)}; got {name!r}."
        )
    return {"variable": variable, "values": text if separator else values}


def _get_notices(arguments: Arguments, request: Request, dataset: Dataset) -> list[str]:
    """Return a sentence for each argument that has no effect, and for a missing network."""
    kind = request.protocol.resolve_kind(dataset)
    notices = [
        f"The {kind} split does not use {get_flag(name)}; give --split {kinds[0]}."
        for name, kinds in _SPLIT_OPTION_KINDS.items()
        if name in arguments.options and kind not in kinds
    ]
    if request.protocol.group_by and not request.uses_groups:
        notices.append("Only evaluate, compare and verify report each value of --group-by.")
    return notices + recipe_sets.get_recipe_notices(request.recipes, dataset, arguments.settings)


def get_option_names(kind: str) -> list[str]:
    """Return the options, other than recipe settings, that a kind of request takes."""
    shared = [*SPLIT_OPTIONS, *INPUT_OPTIONS, "out"]
    return [*shared, *KIND_OPTIONS[kind], *_EXTRA_OPTIONS.get(kind, ())]


def run_arguments(
    kind: str,
    sources: Sequence[Any],
    recipes: Any,
    options: Mapping[str, Any],
    base: Recipe | None = None,
    on_notice: Callable[[str], None] | None = None,
) -> ExperimentResult:
    """Build the request, run it on each of the dataset `sources`, and write `scores`.

    Invalid arguments are refused before an image is read. Notices go to `on_notice`, or else to
    the result's text.
    """
    arguments = Arguments(recipes, options, get_option_names(kind), base)
    paths = {n: check_path(options[n], n) for n in ("out", "scores") if n in arguments.options}
    if not sources:
        raise WorkbenchError("dataset is empty; give at least one path or Dataset.")
    if len(sources) > 1 and (kind == "sweep" or "scores" in paths):
        raise ConflictingOptionsError(f"A sweep, or scores, takes one dataset; got {len(sources)}.")
    if "out" in paths:
        check_report_directory(paths["out"])
    if "scores" in paths:
        check_scores_path(paths["scores"])
    # Which settings a sweep can vary depends on the recipe, which a model file can supply.
    if kind != "sweep":
        arguments.create_request(kind)
    reports, notices = [], list[str]()
    datasets = [arguments.load_dataset(source, len(sources) == 1) for source in sources]
    request = arguments.create_request(kind)
    for dataset in datasets:
        for notice in get_import_notices(dataset):
            (on_notice or notices.append)(notice)
        reports.append(compute_report(request, dataset, arguments.cache, paths.get("scores")))
        for notice in _get_notices(arguments, request, dataset):
            (on_notice or notices.append)(notice)
    titles = [dataset.title for dataset in datasets]
    report = combine_datasets(reports, titles) if len(reports) > 1 else reports[0]
    return ExperimentResult(request, report, datasets, notices)
