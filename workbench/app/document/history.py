"""The undo history of a document."""

from collections.abc import Callable
from dataclasses import dataclass

from workbench.datasets.dataset import Dataset
from workbench.storage.contents import ModelContents

MAX_UNDO_STEPS = 100

type Transition = tuple[ModelContents, ModelContents]  # The versions before and after a change.


@dataclass(eq=False)
class UndoStep:
    """One action. Reverting it reverses `change`, so the same operation undoes and redoes it.

    Attributes
    ----------
    is_autosaved : bool
        Whether the change, and its reversal, are written at once.
    committed_change : Transition or None
        What the change did to the file, which can differ while other edits are pending.
    replaced : Dataset or None
        The faces that gave way to a new group.
    """

    description: str
    change: Transition | None = None
    is_autosaved: bool = False
    committed_change: Transition | None = None
    replaced: Dataset | None = None
    on_undo: Callable[[], object] | None = None
    on_redo: Callable[[], object] | None = None


class UndoHistory:
    def __init__(self) -> None:
        self.undo_steps: list[UndoStep] = []
        self.redo_steps: list[UndoStep] = []

    @property
    def undo_step(self) -> UndoStep | None:
        return self.undo_steps[-1] if self.undo_steps else None

    @property
    def redo_step(self) -> UndoStep | None:
        return self.redo_steps[-1] if self.redo_steps else None

    def push_step(self, step: UndoStep) -> None:
        self.undo_steps, self.redo_steps = [*self.undo_steps, step][-MAX_UNDO_STEPS:], []
