"""Auto-tune of the current recipe on the training images of the current split."""

import numpy as np

from workbench.app.events import Event
from workbench.app.jobs import Publish
from workbench.app.state import AppState
from workbench.app.training import select_split
from workbench.evaluation.tuning import GridSearchResult, search_grid
from workbench.recognition.recipe import Recipe

_JOB_KEY = "auto-tune"


class TuningController:
    """`result` is the latest grid, which was searched from `recipe` on `protocol`."""

    def __init__(self, state: AppState) -> None:
        self._state = state
        self.changed: Event[*tuple[()]] = Event()
        self.result: GridSearchResult | None = None
        self.recipe, self.protocol, self.fold_index = state.recipe, state.protocol, 0
        state.dataset_changed.connect(self._clear_results)

    def _clear_results(self) -> None:
        self.result = None

    def start_search(self) -> None:
        """Search, and adopt the selected recipe unless the user has changed it meanwhile."""
        state = self._state
        dataset, recipe, protocol, fold_index = (
            state.dataset,
            state.recipe,
            state.protocol,
            state.fold_index,
        )
        if dataset is None:
            return

        def run_search(publish: Publish[GridSearchResult]) -> GridSearchResult:
            rows = select_split(dataset, protocol, fold_index).train
            for result in search_grid(dataset, recipe, rows, state.cache):
                publish(lambda: result)  # noqa: B023
            return result

        def on_result(result: GridSearchResult) -> None:
            self.result, self.recipe = result, recipe
            self.protocol, self.fold_index = protocol, fold_index
            if result.selected_recipe and state.recipe == recipe:
                self._adopt_recipe(result.selected_recipe)
            self.changed.emit()

        state.jobs.submit_incremental(_JOB_KEY, run_search, on_result, on_result)

    def _restore_settings(self, recipe: Recipe) -> Recipe:
        """Undo the search's resolution of "auto", and keep what tuning does not depend on."""
        current = self._state.recipe
        return recipe.changed(
            features=self.recipe.features, finder=current.finder, false_accept=current.false_accept
        )

    def _adopt_recipe(self, recipe: Recipe) -> None:
        self._state.set_recipe(self._restore_settings(recipe))

    def adopt_cell(self, row: int, column: int) -> None:
        if self.result and not np.isnan(self.result.accuracy[row, column]):
            self._adopt_recipe(self.result.get_recipe(row, column))

    def find_current_cell(self) -> tuple[int, int] | None:
        """Return the cell whose recipe is the current one."""
        if self.result:
            for row, column in np.ndindex(self.result.accuracy.shape):
                if (
                    self._restore_settings(self.result.get_recipe(row, column))
                    == self._state.recipe
                ):
                    return row, column
        return None

    @property
    def is_stale(self) -> bool:
        """Whether the split has changed, or the recipe other than to a cell of the grid."""
        state = self._state
        if self.result is None:
            return False
        if (self.protocol, self.fold_index) != (state.protocol, state.fold_index):
            return True
        return self._restore_settings(self.recipe) != state.recipe and not self.find_current_cell()
