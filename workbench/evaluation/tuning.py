"""Auto-tune: a grid search by cross-validation on the training images alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.datasets.splits import EmptyTestSetError, SplitProtocol
from workbench.evaluation.statistics import SIGNIFICANCE_LEVEL, compute_sign_test
from workbench.features.cache import FeatureCache
from workbench.methods.kernels import Kernel
from workbench.methods.registry import METHODS, GridAxis
from workbench.recognition.recipe import Recipe
from workbench.recognition.resolution import resolve_recipe
from workbench.recognition.training.cross_validation import (
    score_held_out_rows,
    supports_closed_form,
)
from workbench.recognition.training.feature_matrix import FeatureMatrix
from workbench.recognition.training.fit import create_training_set, fit_training_set
from workbench.recognition.training.fitted_model import FittedModel
from workbench.recognition.training.memory import check_memory
from workbench.utils.arrays import Array, group_indices
from workbench.utils.errors import WorkbenchError
from workbench.utils.parallel import map_parallel
from workbench.utils.progress import get_final_result

_FOLD_COUNT = 5
# The cost of a cell grows with the cube of the image count, and its error only falls with the root.
MAX_SEARCH_IMAGES = 1500
_MIN_SAMPLED_PEOPLE = 20


@dataclass(frozen=True, eq=False)
class GridSearchResult:
    """Cross-validated accuracy over a grid.

    Attributes
    ----------
    initial_recipe : Recipe
        The recipe that each cell modifies.
    rows, columns : GridAxis
    accuracy : ndarray of shape (n_rows, n_columns)
        In per cent; NaN where a setting is impossible or not yet scored.
    validation : str
        The name of the cross-validation scheme.
    initial_accuracy : float
    selected_recipe : Recipe or None
        None until the search has finished.
    """

    initial_recipe: Recipe
    rows: GridAxis
    columns: GridAxis
    accuracy: Array
    validation: str
    initial_accuracy: float
    selected_recipe: Recipe | None = None

    @property
    def summary(self) -> str:
        if self.selected_recipe is None:
            return "Searching…"
        best = np.nanmax(self.accuracy, initial=0)
        if self.selected_recipe == self.initial_recipe:
            return (
                f"Kept the initial recipe ({self.initial_accuracy:.1f}%): the best cell "
                f"({best:.1f}%) is not significantly better."
            )
        return (
            f"Selected {self.selected_recipe.describe()}: {best:.1f}%, up from "
            f"{self.initial_accuracy:.1f}%."
        )


def get_cell_recipe(recipe: Recipe, row: int, column: int) -> Recipe:
    """Return `recipe` with the settings of one cell of its method's grid."""
    rows, columns = (list(axis.steps.values()) for axis in METHODS[recipe.method].tuning_grid or ())
    return recipe.changed(**rows[row], **columns[column])


def sample_rows(labels: Array, groups: Array, seed: int) -> Array:
    """Return the sorted indices of at most `MAX_SEARCH_IMAGES` rows.

    People are kept whole where that leaves enough of them, and those who can be tested come first.
    """
    rng = np.random.default_rng(seed)
    people = group_indices(labels)
    people = [people[index] for index in rng.permutation(len(people))]
    people.sort(key=lambda rows: len(np.unique(groups[rows])) < 2)
    limit = MAX_SEARCH_IMAGES // min(len(people), _MIN_SAMPLED_PEOPLE)
    return np.sort(
        np.concatenate([rng.permutation(rows)[:limit] for rows in people])[:MAX_SEARCH_IMAGES]
    )


class _CrossValidator:
    """Finds which training images a recipe identifies while they are held out."""

    def __init__(self, dataset: Dataset, recipe: Recipe, rows: Array, cache: FeatureCache) -> None:
        protocol = SplitProtocol("k-fold", folds=_FOLD_COUNT, seed=recipe.seed)
        try:
            self._splits = protocol.split_labels(dataset.labels[rows], dataset.groups[rows])
        except EmptyTestSetError:
            raise EmptyTestSetError(
                "Auto-tune needs two distinct training images of at least one person."
            ) from None
        self._training = create_training_set(dataset, recipe, rows, cache)
        self._tested = np.concatenate([split.test for split in self._splits])
        self._uses_closed_form = supports_closed_form(recipe)
        self.tested_groups = self._training.groups[self._tested]
        self.name = (
            "leave-one-out" if self._uses_closed_form else f"{_FOLD_COUNT}-fold cross-validation"
        )

    def validate_recipes(self, recipes: list[Recipe]) -> list[Array | None]:
        """Return whether each tested image is identified; None for an impossible recipe.

        Consecutive recipes share their kernel matrix, or their fits if only `n_selected` differs.
        """
        matrices: dict[Kernel, Array] = {}
        fits: dict[Recipe, list[tuple[FittedModel, Array]]] = {}
        results: list[Array | None] = []
        for recipe in recipes:
            try:
                if self._uses_closed_form:
                    predicted = self._predict_in_closed_form(recipe, matrices)
                else:
                    predicted = self._predict_by_folds(recipe, fits)
            except WorkbenchError:
                results.append(None)
            else:
                results.append(predicted == self._training.labels[self._tested])
        return results

    def _predict_in_closed_form(self, recipe: Recipe, matrices: dict[Kernel, Array]) -> Array:
        kernel = self._training.create_kernel(recipe)
        if kernel not in matrices:
            matrices.clear()
            matrices[kernel] = self._training.compute_kernel_matrix(recipe, kernel)
        scores = score_held_out_rows(self._training, recipe, matrices[kernel])
        return scores.argmax(axis=1)[self._tested]

    def _predict_by_folds(
        self, recipe: Recipe, fits: dict[Recipe, list[tuple[FittedModel, Array]]]
    ) -> Array:
        def fit_folds(recipe: Recipe) -> Iterator[tuple[FittedModel, FeatureMatrix]]:
            for split in self._splits:
                model = fit_training_set(self._training.select_rows(split.train), recipe)
                yield model, self._training.inputs.select_rows(split.test)

        if not METHODS[recipe.method].is_iterative:
            scores = [model.score_matrix(test) for model, test in fit_folds(recipe)]
            return np.vstack(scores).argmax(axis=1)
        selected_count = recipe.parameters["n_selected"]
        complete = recipe.changed(n_selected=None) if selected_count else recipe
        if complete not in fits:
            fits.clear()
            fits[complete] = [(m, m.transform_matrix(test)) for m, test in fit_folds(complete)]
        scores = [model.score_features(test[:, :selected_count]) for model, test in fits[complete]]
        return np.vstack(scores).argmax(axis=1)


def search_grid(
    dataset: Dataset, recipe: Recipe, rows: Array, cache: FeatureCache | None = None
) -> Iterator[GridSearchResult]:
    """Search on `rows`, yielding the result after each grid row; the last has `selected_recipe`.

    The maximum of many noisy scores is biased upwards, so `recipe` is kept unless a sign test
    prefers the best cell. More than `MAX_SEARCH_IMAGES` rows are sampled.

    Raises
    ------
    WorkbenchError
        If the method declares no grid. It is an `EmptyTestSetError` if no image can be held out.
    """
    resolved, rows = resolve_recipe(recipe, dataset), np.asarray(rows)
    if (axes := METHODS[recipe.method].tuning_grid) is None:
        raise WorkbenchError(
            f"{recipe.title} declares no parameters to tune; let its factory return a GridSearchCV."
        )
    sample_text = ""
    if len(rows) > MAX_SEARCH_IMAGES:
        indices = sample_rows(dataset.labels[rows], dataset.groups[rows], recipe.seed)
        sample_text = f" of a {len(indices):,}-image sample"
        # As a dataset of its own, so that no table of the other images is computed.
        dataset, rows = dataset.select_rows(rows[indices]), np.arange(len(indices))
    validator = _CrossValidator(dataset, resolved, rows, FeatureCache() if cache is None else cache)
    (initial,) = validator.validate_recipes([resolved])
    if initial is None:
        initial = np.zeros(len(validator.tested_groups), bool)
    shape = len(axes[0].steps), len(axes[1].steps)
    result = GridSearchResult(
        resolved, *axes, np.full(shape, np.nan), validator.name + sample_text, 100 * initial.mean()
    )
    grid = [[get_cell_recipe(resolved, i, j) for j in range(shape[1])] for i in range(shape[0])]
    # The closed form holds a second matrix as large as the factor.
    fit_count = check_memory(len(dataset), len(dataset.people), grid[-1][0], len(rows))
    cells: list[Array | None] = []
    for row in map_parallel(validator.validate_recipes, grid, "Auto-tuning", fit_count // 2 or 1):
        cells += row
        accuracy = np.full(shape, np.nan)
        accuracy.flat[: len(cells)] = [np.nan if c is None else 100 * c.mean() for c in cells]
        yield (result := replace(result, accuracy=accuracy))
    best_index = int(np.nan_to_num(result.accuracy).argmax())
    best = cells[best_index]
    is_better = (
        best is not None
        and best.mean() > initial.mean()
        and compute_sign_test(best, initial, validator.tested_groups) < SIGNIFICANCE_LEVEL
    )
    selected = get_cell_recipe(resolved, *divmod(best_index, shape[1])) if is_better else resolved
    yield replace(result, selected_recipe=selected)


def run_auto_tune(
    dataset: Dataset, recipe: Recipe, rows: Array, cache: FeatureCache | None = None
) -> tuple[Recipe, str]:
    """Return the tuned recipe, or else `recipe`, and a phrase that says which it is."""
    if (spec := METHODS.get(recipe.method)) and spec.tuning_grid is None:
        return recipe, "not tuned, because it declares no parameters to tune"
    try:
        result = get_final_result(search_grid(dataset, recipe, rows, cache))
    except EmptyTestSetError:
        return recipe, "not tuned, because no person has two distinct training images"
    selected = result.selected_recipe or recipe
    if selected == result.initial_recipe:
        return selected, "auto-tune found no significantly better settings"
    return selected, f"tuned to {selected.describe()}"
