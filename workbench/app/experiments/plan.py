"""The settings from which the Experiments, Verification and Sweeps pages create a run."""

from dataclasses import replace
from pathlib import Path

from workbench.app.events import Event
from workbench.app.experiments.recipe_set import RecipeSet
from workbench.app.state import AppState
from workbench.datasets.splits import SPLIT_KINDS, SplitProtocol
from workbench.evaluation.experiments.comparison import Comparison
from workbench.evaluation.experiments.experiment import Experiment
from workbench.evaluation.experiments.pair_file import PairList, read_pair_file
from workbench.evaluation.experiments.pairs import PairVerification
from workbench.evaluation.experiments.sweeps import Sweep, parse_values
from workbench.evaluation.experiments.verification import Verification

CROSS_VALIDATIONS = {kind: SPLIT_KINDS[kind] for kind in ("k-fold", "leave-one-out")}


class ExperimentPlan:
    """Creates experiments from the recipe set and the split that the window trains on."""

    def __init__(self, state: AppState) -> None:
        self._state = state
        self.changed: Event[*tuple[()]] = Event()
        self.recipe_set = state.get_shared(RecipeSet)
        self.cross_validation: str | None = None
        self.repeats, self.folds = SplitProtocol.repeats, SplitProtocol.folds
        self.pair_list: PairList | None = None
        self.recipe_set.changed.connect(self.changed.emit)
        state.document_opened.connect(self.close_pair_file)

    @property
    def protocol(self) -> SplitProtocol:
        protocol, dataset = self._state.protocol, self._state.dataset
        if self.cross_validation:
            return SplitProtocol(
                self.cross_validation,
                folds=self.folds,
                seed=protocol.seed,
                group_by=protocol.group_by,
            )
        is_random = dataset is not None and protocol.resolve_kind(dataset) == "random"
        return replace(protocol, repeats=self.repeats) if is_random else protocol

    def set_repeats(self, repeats: int) -> None:
        self.repeats = repeats
        self.changed.emit()

    def set_folds(self, folds: int) -> None:
        self.folds = folds
        self.changed.emit()

    def set_cross_validation(self, kind: str | None) -> None:
        """Use a kind of `CROSS_VALIDATIONS` in place of the window's split; None restores that."""
        self.cross_validation = kind
        self.close_pair_file()

    def set_group_field(self, field: str | None) -> None:
        state = self._state
        state.set_protocol(replace(state.protocol, group_by=field), state.fold_index)

    def open_pair_file(self, path: Path) -> None:
        """Read `path` in the background; its pairs then replace the split."""
        self._state.jobs.submit("pair file", lambda: read_pair_file(path), self._set_pair_list)

    def close_pair_file(self) -> None:
        self._set_pair_list(None)

    def _set_pair_list(self, pair_list: PairList | None) -> None:
        self.pair_list = pair_list
        self.changed.emit()

    def _create_pair_verification(self) -> PairVerification | None:
        recipes = self.recipe_set.get_recipes()
        if self.pair_list is None:
            return None
        return PairVerification(tuple(recipes), self.pair_list, titles=tuple(recipes.values()))

    def create_comparison(self, curve: str, tune: bool) -> Experiment:
        recipes = self.recipe_set.get_recipes()
        return self._create_pair_verification() or Comparison(
            tuple(recipes), self.protocol, curve, tune, titles=tuple(recipes.values())
        )

    def create_verification(self, far: float) -> Experiment:
        recipes, protocol = self.recipe_set.get_recipes(), self.protocol
        return self._create_pair_verification() or Verification(
            tuple(recipes), protocol, far, titles=tuple(recipes.values())
        )

    def create_sweep(self, variable: str, values_text: str, metric: str) -> Sweep:
        recipes, values = self.recipe_set.get_recipes(), parse_values(variable, values_text)
        return Sweep(
            tuple(recipes), self.protocol, variable, values, metric, titles=tuple(recipes.values())
        )
