"""The experiments as Python functions. Each takes its command's flags as keyword arguments."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any

from workbench.datasets.dataset import Dataset
from workbench.evaluation.experiments.arguments import INPUT_OPTIONS, Arguments, run_arguments
from workbench.evaluation.experiments.experiment_result import ExperimentResult
from workbench.evaluation.experiments.request import DEFAULT_FAR
from workbench.evaluation.recipe_sets import PAPER_VARIANT
from workbench.recognition.recipe import Recipe
from workbench.recognition.training.fit import get_input_features
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError

type DatasetSource = Dataset | str | PathLike[str] | None
type RecipeSource = Recipe | str
type RecipeSources = RecipeSource | Iterable[RecipeSource] | Mapping[str, RecipeSource] | None


def _run_experiment(kind: str, dataset: Any, recipes: Any, /, **options: Any) -> ExperimentResult:
    sources = dataset if isinstance(dataset, list | tuple) else [dataset]
    result = run_arguments(kind, sources, recipes, options)
    if options.get("out") is not None:
        result.save(options["out"])
    return result


def _wrap_single_recipe(recipe: Any) -> list[Any] | None:
    if recipe == PAPER_VARIANT:
        raise WorkbenchError(f"recipe must be one recipe; {recipe!r} names five.")
    return None if recipe is None else [recipe]


def evaluate_recipe(
    dataset: DatasetSource = None,
    recipe: RecipeSource | None = None,
    *,
    pairs: str | PathLike[str] | None = None,
    tune: bool = False,
    **options: Any,
) -> ExperimentResult:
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
        `preset`, `scores`, `out` and any recipe setting, such as `seed` or a plug-in's parameter.
        `plugin` and `embedding_model` configure the whole process. `cache` is a `FeatureCache` to
        reuse.

    Returns
    -------
    ExperimentResult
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
    recipes = _wrap_single_recipe(recipe)
    result = _run_experiment("compare", [dataset], recipes, pairs=pairs, tune=tune, **options)
    return result.flatten_data()


def compare_recipes(
    dataset: DatasetSource | Sequence[DatasetSource] = None,
    recipes: RecipeSources = None,
    *,
    curve: str = "rank",
    pairs: str | PathLike[str] | None = None,
    tune: bool = False,
    **options: Any,
) -> ExperimentResult:
    """Compare recipes on shared splits, with a paired significance test of every two.

    Parameters
    ----------
    dataset : Dataset or path, or a list of them, optional
        The default is the sample database. Several give one table with a column for each.
    recipes : sequence of Recipe or str, or mapping of titles to them, optional
        The default is the five methods as their papers define them.
    curve : {"rank", "features", "training-size"}, default="rank"
        The variable against which accuracy is plotted.
    pairs, tune, **options
        As for `evaluate_recipe`. A recipe setting applies to every recipe that has it.

    Returns
    -------
    ExperimentResult
        Each of its `results` has `title`, `accuracy`, `eer`, `p_value` against the best and
        `p_values` against each other recipe, or an `error`.

    Raises
    ------
    WorkbenchError
        If an argument is invalid, or every recipe fails.
    """
    recipes = PAPER_VARIANT if recipes is None else recipes
    return _run_experiment(
        "compare", dataset, recipes, curve=curve, pairs=pairs, tune=tune, **options
    )


def verify_recipes(
    dataset: DatasetSource | Sequence[DatasetSource] = None,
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
        As for `evaluate_recipe`; also `normalize_scores` and `development_where`.

    Returns
    -------
    ExperimentResult
        Each of its `results` has `eer`, `tar` and `dir` in per cent, and `auc` from 0 to 1;
        `thresholds` with development images, and `groups` with `group_by`.

    Raises
    ------
    WorkbenchError
        If an argument is invalid, or every recipe fails.
    """
    recipes = PAPER_VARIANT if recipes is None and "method" not in options else recipes
    return _run_experiment("verify", dataset, recipes, far=far, tune=tune, **options)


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
    options |= {"parameter": parameter, "perturbation": perturbation, "values": values}
    return _run_experiment("sweep", dataset, recipes, metric=metric, **options)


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
    arguments = Arguments(_wrap_single_recipe(recipe), options, INPUT_OPTIONS)
    loaded = arguments.load_dataset(dataset)
    return get_input_features(loaded, arguments.recipes[0], arguments.cache).copy()
