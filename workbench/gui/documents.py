"""The dialogs around opening and saving, which keep unsaved work from being lost."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import cast

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QWidget

from workbench.app.document.saving import Callback, MergeConflict
from workbench.app.state import AppState
from workbench.datasets.label_inference.label_choice import AmbiguousLabelsError
from workbench.gui import dialogs
from workbench.gui.dialogs import Button
from workbench.gui.settings import get_settings
from workbench.recognition.recipe import Recipe
from workbench.utils.errors import WorkbenchError
from workbench.utils.file_kinds import MODEL_SUFFIX

_MAX_RECENT_PATHS = 8
_SOURCE_SUFFIXES = (
    MODEL_SUFFIX, ".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".csv", ".tsv", ".txt", ".mat",
    ".npz",
)  # fmt: skip


def get_recent_paths() -> list[Path]:
    return list(map(Path, cast(list[str], get_settings().value("recent", [], list))))


def clear_recent_paths() -> None:
    get_settings().remove("recent")


def _add_recent_path(path: Path) -> None:
    paths = list(dict.fromkeys([path, *get_recent_paths()]))[:_MAX_RECENT_PATHS]
    get_settings().setValue("recent", [str(each) for each in paths])


class Documents:
    def __init__(self, parent: QWidget, state: AppState) -> None:
        self._parent, self._state = parent, state
        state.path_used.connect(_add_recent_path)
        # Deferred, so that no modal dialog runs inside the delivery of a job's result.
        state.opener.labels_ambiguous.connect(partial(self._defer, self._choose_labels))
        state.saver.conflict_found.connect(partial(self._defer, self._resolve_conflict))

    def _defer(self, handler: Callable[..., object], *arguments: object) -> None:
        QTimer.singleShot(0, self._parent, partial(handler, *arguments))

    def _describe_unsaved_work(self) -> str:
        document = self._state.document
        parts = ["the edited faces"] * document.has_unsaved_faces
        parts += ["the changed recipe"] * document.has_unsaved_recipe
        parts += [f"the changed {section}" for section in document.unsaved_sections]
        return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))

    def confirm_discard(self, proceed: Callback) -> None:
        """Call `proceed` now, after saving, or not at all, as the user chooses."""
        if self._state.saver.is_saving:
            confirm = partial(self.confirm_discard, proceed)
            self._state.saver.call_after_saving(partial(self._defer, confirm))
            return
        if unsaved_work := self._describe_unsaved_work():
            path = self._state.model_path
            answer = dialogs.ask_question(
                self._parent,
                "Unsaved changes",
                f"Save {path.name if path else 'as a model'} first? Otherwise you lose "
                f"{unsaved_work}.",
                Button.Save | Button.Discard | Button.Cancel,
            )
            if answer == Button.Save:
                self.save(proceed)
            if answer != Button.Discard:
                return
        proceed()

    def open(self, path: Path | None) -> None:
        """Open a dataset or model; None is the sample."""
        self.confirm_discard(partial(self._state.open, path))

    def open_directory(self) -> None:
        if path := dialogs.choose_directory(self._parent, "Open a directory of faces"):
            self.open(path)

    def open_file(self) -> None:
        name_filter = dialogs.format_name_filter("Models and datasets", _SOURCE_SUFFIXES)
        for path in dialogs.choose_files(self._parent, "Open a model or dataset", name_filter):
            self.open(path)

    def _choose_labels(self, path: Path, error: AmbiguousLabelsError) -> None:
        from workbench.gui.import_dialog import choose_candidate

        if (options := choose_candidate(self._parent, error.candidates, error.reason)) is not None:
            self._state.open(path, options=options)

    def save(self, on_saved: Callback | None = None) -> None:
        if path := self._state.model_path:
            self._state.saver.save(path, on_saved)
        else:
            self.save_as(on_saved)

    def save_as(self, on_saved: Callback | None = None) -> None:
        if self._state.dataset is None:
            return
        formats = {MODEL_SUFFIX[1:]: "Face Workbench model"}
        if path := dialogs.choose_output_path(self._parent, "Save the model", "faces", formats):
            self._state.saver.save(path, on_saved)

    def _resolve_conflict(self, conflict: MergeConflict) -> None:
        edits = "recovered edits" if conflict.discard else "edits in this window"
        paragraphs = [
            f"{conflict.path.name} was changed elsewhere, in ways that conflict with the {edits}:",
            "\n".join(conflict.descriptions[:8]),
            f"If you merge them, a removed person stays removed, and otherwise the {edits} win.",
        ]
        choices = ["Merge", "Discard the edits" if conflict.discard else "Save a copy…"]
        answer = dialogs.ask_choice(self._parent, "File changed", "\n\n".join(paragraphs), choices)
        if answer == "Merge":
            conflict.resolve()
        elif answer:
            (conflict.discard or self.save_as)()

    def apply_recipe(self, recipe: Recipe) -> None:
        """Adopt `recipe`. Another finder means importing the images again."""
        state = self._state
        if recipe.finder == state.recipe.finder or state.dataset is None:
            state.set_recipe(recipe)
        elif state.model_path or state.document.has_unsaved_faces:
            state.set_recipe(recipe.changed(finder=state.recipe.finder))
            raise WorkbenchError(
                "These faces are already aligned; to change the finder, open the original images."
            )
        else:
            options = state.dataset.import_options
            state.opener.open(state.source_path, recipe, options, keeps_view=True)

    def open_recipe(self) -> None:
        for path in dialogs.choose_files(self._parent, "Open a recipe", "Recipes (*.json)"):
            self.apply_recipe(Recipe.load(path))

    def save_recipe(self) -> None:
        formats = {"json": "Recipe"}
        if path := dialogs.choose_output_path(self._parent, "Save the recipe", "recipe", formats):
            self._state.recipe.save(path)
            self._state.post_status(f"Saved {path}.")
