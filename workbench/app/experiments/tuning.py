"""Auto-tune of the current recipe on the training images of the current split."""

import numpy as np

from workbench.app.experiments.runner import ExperimentRunner
from workbench.evaluation.experiments.request import Request
from workbench.evaluation.tuning import get_cell_recipe
from workbench.recognition.recipe import Recipe


class TuningRunner(ExperimentRunner):
    """Adopts the selected recipe, unless the user has changed the current one meanwhile."""

    def create_request(self) -> Request:
        state = self._state
        return Request("tune", [state.recipe], state.protocol, fold=state.fold_index + 1)

    def _on_result(self) -> None:
        recipe = self._state.recipe
        if self.value.current and self.request and self.request.recipes == (recipe,):
            selected = Recipe(**self.value.current[0].data["recipe"])
            self._state.set_recipe(selected.changed(features=recipe.features))  # Keeps "auto".

    def get_cell_recipes(self) -> dict[tuple[int, int], Recipe]:
        """Return the recipe of each cell that has been scored."""
        if not (self.request and self.report):
            return {}
        initial = self.request.recipes[0].changed(false_accept=self._state.recipe.false_accept)
        cells = np.argwhere(np.isfinite(np.array(self.report.data["accuracy"], float))).tolist()
        return {(row, column): get_cell_recipe(initial, row, column) for row, column in cells}

    def adopt_cell(self, row: int, column: int) -> None:
        if recipe := self.get_cell_recipes().get((row, column)):
            self._state.set_recipe(recipe)

    def find_current_cell(self) -> tuple[int, int] | None:
        cells = self.get_cell_recipes().items()
        return next((cell for cell, recipe in cells if recipe == self._state.recipe), None)

    @property
    def is_stale(self) -> bool:
        """Whether the split has changed, or the recipe other than to a cell of the grid."""
        if self.request is None:
            return False
        current = self.create_request()
        if self.request.code_hashes == current.code_hashes and self.find_current_cell():
            current = current.model_copy(update={"recipes": self.request.recipes})
        return current != self.request
