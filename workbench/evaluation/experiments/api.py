"""The experiments as Python functions. Each takes its command's flags as keyword arguments."""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

from workbench.datasets.dataset import Dataset
from workbench.datasets.splits import SplitProtocol
from workbench.evaluation import recipe_sets
from workbench.evaluation.experiments.comparison import Comparison
from workbench.evaluation.experiments.experiment import SPLIT_OPTIONS, Experiment, create_protocol
from workbench.evaluation.experiments.pair_file import read_pair_file
from workbench.evaluation.experiments.pairs import PairVerification
from workbench.evaluation.experiments.results import EvaluationResult, ExperimentResult
from workbench.evaluation.experiments.score_export import (
    ScoredExperiment,
    check_scores_path,
    export_scores,
)
from workbench.evaluation.experiments.sweeps import Sweep, get_default_values, parse_values
from workbench.evaluation.experiments.verification import DEFAULT_FAR, Verification
from workbench.evaluation.perturbations import PERTURBATIONS
from workbench.features.cache import FeatureCache
from workbench.features.embedding import set_embedding_model
from workbench.recognition.arguments import check_path
from workbench.recognition.loading import load_source
from workbench.recognition.plugins import load_plugins
from workbench.recognition.recipe import PRESETS, SETTINGS, Recipe, check_recipe
from workbench.recognition.resolution import get_fallback_notice
from workbench.recognition.training.fit import get_input_features
from workbench.reporting.export import check_report_directory
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError
from workbench.utils.progress import get_final_result

type DatasetSource = Dataset | str | PathLike[str] | None
type RecipeSource = Recipe | str
type RecipeSources = RecipeSource | Iterable[RecipeSource] | Mapping[str, RecipeSource] | None

_IMPORT_OPTIONS = ("label_pattern", "label_column")
_INPUT_OPTIONS = (*_IMPORT_OPTIONS, "preset", "plugin", "embedding_model", "cache")
_SWEEP_OPTIONS = (*SPLIT_OPTIONS, *_INPUT_OPTIONS, "out")
_SCORED_OPTIONS = (*_SWEEP_OPTIONS, "scores")


class _Request:
    """The dataset, recipes and options of one call."""

    def __init__(
        self,
        dataset: DatasetSource,
        recipes: RecipeSources,
        options: Mapping[str, Any],
        accepted: tuple[str, ...],
        has_five_methods: bool = False,
    ) -> None:
        if unknown := options.keys() - {*accepted, *SETTINGS}:
            raise WorkbenchError(
                f"Unknown keyword argument {min(unknown)!r}; give a recipe setting or one of "
                f"{', '.join(accepted)}."
            )
        self._options = {name: value for name, value in options.items() if value is not None}
        self._settings = {name: options[name] for name in SETTINGS if name in options}
        self._check_outputs()
        self._configure_process()
        self.cache = self._options.get("cache", FeatureCache())
        if not isinstance(self.cache, FeatureCache):
            raise WorkbenchError(f"cache must be a FeatureCache; got {self.cache!r:.40}.")
        self.titles = tuple(recipes) if isinstance(recipes, Mapping) else ()
        sources = _list_recipe_sources(recipes)
        preset = self._get_preset()
        self.recipes = self._create_recipes(sources, preset or Recipe(), has_five_methods)
        if isinstance(dataset, Dataset):
            self.dataset = dataset
            return
        recipe_sets.check_shared_finder(self.recipes, finder := self.recipes[0].finder)
        import_options = {name: self._options.get(name) for name in _IMPORT_OPTIONS}
        self.dataset, stored = load_source(dataset, finder, cache=self.cache, **import_options)
        if stored and not preset:
            self.recipes = self._create_recipes(sources, stored, has_five_methods)

    def _check_outputs(self) -> None:
        if "out" in self._options:
            check_report_directory(check_path(self._options["out"], "out"))
        if "scores" in self._options:
            check_scores_path(check_path(self._options["scores"], "scores"))

    def _configure_process(self) -> None:
        load_plugins(self._options.get("plugin", ()), entry_points=False)
        if "embedding_model" in self._options:
            set_embedding_model(check_path(self._options["embedding_model"], "embedding_model"))

    def _get_preset(self) -> Recipe | None:
        if (name := self._options.get("preset")) is None:
            return None
        if name not in tuple(PRESETS):
            raise WorkbenchError(f"preset must be one of {', '.join(PRESETS)}; got {name!r:.40}.")
        return PRESETS[name][1]

    def _create_recipes(
        self, sources: list[Any] | None, base: Recipe, has_five_methods: bool
    ) -> tuple[Recipe, ...]:
        if sources is None and has_five_methods:
            return tuple(recipe_sets.create_default_variants(base, self._settings))
        recipes = []
        for source in sources or [base]:
            if isinstance(source, str):
                recipes += recipe_sets.parse_variants([source], base, self._settings)
            else:
                recipes.append(recipe_sets.apply_settings(check_recipe(source), self._settings))
        return tuple(recipes)

    def create_protocol(self) -> SplitProtocol:
        return create_protocol(self._options, self.recipes[0].seed)

    def create_comparison(self, curve: str, tune: bool, pairs: Any) -> Experiment:
        if pairs is None:
            return Comparison(self.recipes, self.create_protocol(), curve, tune, titles=self.titles)
        conflicts = [name for name in SPLIT_OPTIONS if name in self._options]
        if conflicts := conflicts + ["tune"] * tune + ["curve"] * (curve != "rank"):
            raise WorkbenchError(f"pairs defines the protocol; omit {conflicts[0]}.")
        pair_list = read_pair_file(check_path(pairs, "pairs"))
        return PairVerification(self.recipes, pair_list, titles=self.titles)

    def run_experiment[T: ExperimentResult](
        self, experiment: Experiment, result_type: type[T]
    ) -> T:
        if "scores" in self._options and isinstance(experiment, ScoredExperiment):
            path = check_path(self._options["scores"], "scores")
            report = export_scores(experiment, path, self.dataset, self.cache)
        else:
            report = get_final_result(experiment.run(self.dataset, self.cache))()
        result = result_type(report, self.dataset)
        notices = {get_fallback_notice(recipe, self.dataset) for recipe in self.recipes}
        result.text += filter(None, notices)
        if "out" in self._options:
            result.save(self._options["out"])
        return result


def _list_recipe_sources(recipes: Any) -> list[Any] | None:
    if recipes is None:
        return None
    if isinstance(recipes, str) or not isinstance(recipes, Iterable):
        recipes = [recipes]
    sources = recipes.values() if isinstance(recipes, Mapping) else recipes
    if not (listed := [str(s) if isinstance(s, PathLike) else s for s in sources]):
        raise WorkbenchError("recipes is empty; give at least one Recipe.")
    return listed


def _wrap_single_recipe(recipe: Any) -> list[Any] | None:
    if recipe == recipe_sets.PAPER_VARIANT:
        raise WorkbenchError(f"recipe must be one recipe; {recipe!r} names five.")
    return None if recipe is None else [recipe]


def evaluate_recipe(
    dataset: DatasetSource = None,
    recipe: RecipeSource | None = None,
    *,
    pairs: str | PathLike[str] | None = None,
    tune: bool = False,
    **options: Any,
) -> EvaluationResult:
    """Measure the accuracy and the equal error rate of one recipe on held-out images.

    Parameters
    ----------
    dataset : Dataset or path, optional
        The default is the sample database.
    recipe : Recipe or str, optional
        A string is read as `--variant` is. The default is the recipe stored in a model file, or
        `Recipe()`.
    pairs : path, optional
        An LFW `pairs.txt`, whose pairs are verified in place of a split.
    tune : bool, default=False
        Choose the kernel and parameters on each split's training images.
    **options
        The other flags of `evaluate`, with underscores: `split`, `train_per_person`, `repeats`,
        `folds`, `train_where`, `test_where`, `group_by`, `label_pattern`, `label_column`,
        `preset`, `scores`, `out` and any recipe setting, such as `seed`. `plugin` and
        `embedding_model` configure the whole process. `cache` is a `FeatureCache` to reuse.

    Returns
    -------
    EvaluationResult
        Has `accuracy` and `eer` in per cent, `tables` and `figures`.

    Raises
    ------
    WorkbenchError
        If an argument is invalid, the split leaves nothing to test, or the recipe fails.

    Examples
    --------
    >>> evaluate_recipe(None, Recipe(method="dcv", features="pixels")).accuracy > 95
    True
    """
    request = _Request(dataset, _wrap_single_recipe(recipe), options, _SCORED_OPTIONS)
    return request.run_experiment(request.create_comparison("rank", tune, pairs), EvaluationResult)


def compare_recipes(
    dataset: DatasetSource = None,
    recipes: RecipeSources = None,
    *,
    curve: str = "rank",
    pairs: str | PathLike[str] | None = None,
    tune: bool = False,
    **options: Any,
) -> ExperimentResult:
    """Compare recipes on shared splits, with a paired significance test.

    Parameters
    ----------
    dataset : Dataset or path, optional
        The default is the sample database.
    recipes : sequence of Recipe or str, or mapping of titles to them, optional
        The default is the five methods as their papers define them.
    curve : {"rank", "features", "training-size"}, default="rank"
        The variable against which accuracy is plotted.
    pairs, tune, **options
        As for `evaluate_recipe`. A recipe setting applies to every recipe that has it.

    Returns
    -------
    ExperimentResult
        Each of its `results` has `title`, `accuracy`, `eer` and `p_value`, or an `error`.

    Raises
    ------
    WorkbenchError
        If an argument is invalid, or every recipe fails.
    """
    request = _Request(dataset, recipes, options, _SCORED_OPTIONS, has_five_methods=True)
    return request.run_experiment(request.create_comparison(curve, tune, pairs), ExperimentResult)


def verify_recipes(
    dataset: DatasetSource = None,
    recipes: RecipeSources = None,
    *,
    far: float = DEFAULT_FAR,
    tune: bool = False,
    **options: Any,
) -> ExperimentResult:
    """Measure verification and open-set identification from each method's own scores.

    Parameters
    ----------
    dataset, recipes
        As for `compare_recipes`.
    far : float, default=0.01
        The false accept rate, as a fraction, at which TAR and DIR are reported.
    tune, **options
        As for `evaluate_recipe`.

    Returns
    -------
    ExperimentResult
        Each of its `results` has `eer`, `tar` and `dir` in per cent, and `auc` from 0 to 1.

    Raises
    ------
    WorkbenchError
        If an argument is invalid, or every recipe fails.
    """
    request = _Request(dataset, recipes, options, _SCORED_OPTIONS, "method" not in options)
    protocol = request.create_protocol()
    experiment = Verification(request.recipes, protocol, far, tune, titles=request.titles)
    return request.run_experiment(experiment, ExperimentResult)


def _parse_sweep_arguments(argument: Any, values: Any) -> tuple[str, tuple[Any, ...]]:
    if isinstance(argument, Mapping) and len(argument) == 1:
        ((argument, values),) = argument.items()
    elif isinstance(argument, tuple | list) and len(argument) == 2:
        argument, values = argument
    if not isinstance(argument, str):
        raise WorkbenchError(f"The swept variable must be a name; got {argument!r:.60}.")
    name, separator, text = argument.partition("=")
    variable, values = name.strip().replace("-", "_"), text if separator else values
    if values is None:
        return variable, get_default_values(variable)
    if isinstance(values, str):
        return variable, parse_values(variable, values)
    return variable, tuple(values) if isinstance(values, Iterable) else (values,)


def run_sweep(
    dataset: DatasetSource = None,
    recipes: RecipeSources = None,
    parameter: Any = None,
    values: Iterable[Any] | None = None,
    *,
    perturbation: Any = None,
    metric: str = "accuracy",
    **options: Any,
) -> ExperimentResult:
    """Measure accuracy or EER against a parameter, or against a degradation of the test images.

    Parameters
    ----------
    dataset : Dataset or path, optional
        The default is the sample database.
    recipes : Recipe, str, sequence or mapping of titles, optional
        Each gives one curve. The default is the stored recipe of a model file, or `Recipe()`.
    parameter : str, optional
        A recipe setting or "train_per_person". "NAME=V,V" and `{name: values}` include the values.
    values : iterable, optional
        The default spans the variable's useful range.
    perturbation : {"noise", "blur", "occlusion", "resolution", "shift"}, optional
        In place of `parameter`, and in the same forms.
    metric : {"accuracy", "eer"}, default="accuracy"
    **options
        As for `evaluate_recipe`, without `scores`.

    Returns
    -------
    ExperimentResult
        Each of its `results` has `title`, `values`, `accuracy` and, for that metric, `eer`.

    Raises
    ------
    WorkbenchError
        If an argument is invalid, no recipe depends on `parameter`, or every recipe fails.

    Examples
    --------
    >>> run_sweep(None, Recipe(), "gamma_scale", [0.5, 1, 2]).results[0]["values"]
    [0.5, 1.0, 2.0]
    """
    if (parameter is None) == (perturbation is None):
        raise WorkbenchError("Give either parameter or perturbation.")
    variable, points = _parse_sweep_arguments(
        perturbation if parameter is None else parameter, values
    )
    if parameter is None and variable not in PERTURBATIONS:
        raise WorkbenchError(
            f"perturbation must be one of {', '.join(PERTURBATIONS)}; got {variable!r}."
        )
    request = _Request(dataset, recipes, options, _SWEEP_OPTIONS)
    protocol = request.create_protocol()
    sweep = Sweep(request.recipes, protocol, variable, points, metric, titles=request.titles)
    return request.run_experiment(sweep, ExperimentResult)


def extract_features(
    dataset: DatasetSource = None, recipe: RecipeSource | None = None, **options: Any
) -> Array:
    """Return the features that a recipe gives to its method.

    Parameters
    ----------
    dataset : Dataset or path, optional
        The default is the sample database.
    recipe : Recipe or str, optional
        Its `features`, `preprocess` and `image_size` apply.
    **options
        Recipe settings, and the import, plug-in and cache options of `evaluate_recipe`.

    Returns
    -------
    ndarray of shape (n_images, n_features)
        One row per image, in the order of `dataset.names`.

    Raises
    ------
    WorkbenchError
        If an argument is invalid or an extractor fails.
    """
    request = _Request(dataset, _wrap_single_recipe(recipe), options, _INPUT_OPTIONS)
    return get_input_features(request.dataset, request.recipes[0], request.cache).copy()
