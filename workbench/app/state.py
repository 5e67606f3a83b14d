"""The application state. Views draw it, and change it only through its methods."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from workbench.app.document.document import EMPTY_DATASET, Document, UndoStep, have_same_faces
from workbench.app.document.opening import LOAD_JOB, Opener
from workbench.app.document.saving import Callback, Saver
from workbench.app.events import Event
from workbench.app.jobs import JobRunner, JobScope
from workbench.app.training import TrainingResult, adapt_protocol, train_on_split
from workbench.app.workspace import (
    PINS,
    RUNS,
    VIEW,
    Pin,
    Run,
    View,
    assign_styles,
    get_person_styles,
)
from workbench.datasets.dataset import Dataset
from workbench.datasets.listing import ImportOptions
from workbench.datasets.renames import get_face_keys, map_people
from workbench.datasets.splits import SplitProtocol
from workbench.detection.aligner import AlignmentConfig
from workbench.detection.face import Face
from workbench.features.cache import FeatureCache
from workbench.recognition.recipe import Recipe
from workbench.recognition.recognizer import Recognizer
from workbench.recognition.trial import Trial
from workbench.storage.contents import ModelContents
from workbench.storage.workspace import Section, Workspace, select_work
from workbench.utils import downloads
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError
from workbench.utils.text import format_count

TRAIN_JOB, RECOGNIZER_JOB = "train", "recognizer"

type Records = Mapping[Section[Any], Iterable[Any]]
type Signal = Event[*tuple[()]]


@dataclass(frozen=True)
class Notice:
    """A message that stays until it is dismissed, with an optional button."""

    text: str
    action_title: str = ""
    action: Callback | None = None


class AppState:
    """The document, the models trained on it and the selection. Use it from one thread only."""

    def __init__(self) -> None:
        self.document_opened: Signal = Event()
        self.document_changed: Signal = Event()
        self.dataset_changed: Signal = Event()
        self.settings_changed: Signal = Event()
        self.training_started: Signal = Event()
        self.trial_changed: Signal = Event()
        self.recognizer_changed: Signal = Event()
        self.visible_people_changed: Signal = Event()
        self.selection_changed: Signal = Event()
        self.records_changed: Signal = Event()
        self.path_used: Event[Path] = Event()
        self.networks_changed: Signal = Event()
        self.people_renamed: Event[dict[str, str]] = Event()
        self.status_posted: Event[str] = Event()
        self.notice_posted: Event[Notice] = Event()
        self.error_posted: Event[Exception] = Event()

        self.jobs = JobRunner()
        self.cache = FeatureCache()
        self.recipe, self.view = Recipe(), View()
        self.document = Document(None, ModelContents(EMPTY_DATASET, self.recipe.as_dict()))
        self.opener, self.saver = Opener(self), Saver(self)
        self.trial: Trial | None = None
        self.training_result: TrainingResult | None = None
        self.training_error: Exception | None = None
        self.is_iterating = False
        self.fold_index = 0
        self.recognizer: Recognizer | None = None
        self.hidden_people: frozenset[str] = frozenset()
        self.selected_rows: tuple[int, ...] = ()
        self.person_styles: Array = np.empty(0, int)
        self._recognizer_key: tuple[Dataset, Recipe] | None = None
        self._records: dict[Section[Any], tuple[Any, ...]] = {}
        self._requested_recognizer_key: tuple[Dataset, Recipe] | None = None
        self._styles: dict[str, int] = {}
        self._shared_objects: dict[Any, Any] = {}
        self.jobs.changed.connect(self._on_jobs_changed)
        self.jobs.failed.connect(self.post_error)

    def get_shared[T](self, factory: Callable[[AppState], T]) -> T:
        """Return the one instance of `factory(self)`, for a controller that pages share."""
        if factory not in self._shared_objects:
            self._shared_objects[factory] = factory(self)
        return self._shared_objects[factory]

    def post_status(self, text: str) -> None:
        self.status_posted.emit(text)

    def post_notice(
        self, text: str, action_title: str = "", action: Callback | None = None
    ) -> None:
        self.notice_posted.emit(Notice(text, action_title, action))

    def post_error(self, error: Exception) -> None:
        self.error_posted.emit(error)

    # The document

    @property
    def dataset(self) -> Dataset | None:
        return self.document.dataset

    @property
    def model_path(self) -> Path | None:
        return self.document.model_path

    @property
    def source_path(self) -> Path | None:
        """The file or directory that holds exactly the current faces."""
        source = self.document.source
        return source.path if source and not self.document.has_unsaved_faces else None

    def get_command_source(self) -> Path | None:
        """Return the dataset argument of a command; None is the sample."""
        if self.document.has_unsaved_faces:
            raise WorkbenchError("The faces have unsaved edits; save them as a model first.")
        return self.source_path

    def get_saved_model_path(self) -> Path:
        document = self.document
        if document.model_path is None or document.has_unsaved_faces or document.has_unsaved_recipe:
            raise WorkbenchError("Save the model first: the command needs its file.")
        return document.model_path

    def open(
        self, path: Path | None, recipe: Recipe | None = None, options: ImportOptions | None = None
    ) -> None:
        """Load a dataset or model in the background; None is the sample."""
        self.opener.open(path, recipe, options)

    def open_dataset(self, dataset: Dataset) -> None:
        """Begin an unsaved document."""
        self.jobs.cancel(LOAD_JOB)
        document = Document(None, ModelContents(dataset, self.recipe.as_dict(), is_edited=True))
        self.saver.call_after_saving(partial(self.set_document, document))

    def set_document(self, document: Document, recognizer: Recognizer | None = None) -> None:
        """Replace the document with another one. `recognizer` is its stored model, if any."""
        self.document, self.hidden_people, self.fold_index = document, frozenset(), 0
        self.recipe, self._records = Recipe.from_dict(document.current.recipe), {}
        self.view = next(iter(VIEW.read(document.current.workspace)), View())
        self.recognizer, self._recognizer_key = recognizer, None
        if recognizer and document.dataset:
            self._recognizer_key = document.dataset, self.recipe
        self._reset_derived_state({})
        self.document_opened.emit()
        self._emit_dataset_events({})
        self.records_changed.emit()
        self.document_changed.emit()
        self.opener.update_recovery_file()

    @contextmanager
    def track_changes(self) -> Iterator[None]:
        """After a block that changes the document, save what it commits and update the views."""
        before = self.document.current
        yield
        after = self.document.current
        has_new_records = list(select_work(before.workspace).items()) != list(
            select_work(after.workspace).items()
        )
        if has_new_records:
            self._records = {}
        if after.recipe != before.recipe:
            self.recipe = Recipe.from_dict(after.recipe)
        self.saver.write_committed()
        if (after.dataset, after.recipe) != (before.dataset, before.recipe):
            names = map_people(get_face_keys(before.dataset), get_face_keys(after.dataset))
            renames = {old: new for old, new in names.items() if new}
            self._reset_derived_state(renames)
            self._emit_dataset_events(renames)
        if has_new_records:
            self.records_changed.emit()
        self.document_changed.emit()
        self.opener.update_recovery_file()

    def _set_workspace(self, workspace: Workspace) -> None:
        self.document.current = replace(self.document.current, workspace=workspace)

    def update_view(self, **changes: Any) -> None:
        """Store `changes` to the fields of `view`, without emitting an event."""
        if (view := replace(self.view, **changes)) != self.view:
            self.view = view
            self._set_workspace(VIEW.add(self.document.current.workspace, [view]))

    def _reset_derived_state(self, renames: Mapping[str, str]) -> None:
        """Bring everything that depends on the dataset up to date."""
        dataset, people = self.dataset, self.document.current.dataset.people
        self._set_workspace(assign_styles(self.document.current.workspace, people))
        self._styles = get_person_styles(self.document.current.workspace)
        self.person_styles = np.array([self._styles[name] for name in people], int)
        self.trial = self.training_result = None
        self.selected_rows, self.is_iterating = (), False
        hidden_people = {renames.get(name, name) for name in self.hidden_people}
        self.hidden_people = frozenset(hidden_people & people.keys())
        if self.recognizer and not set(self.recognizer.people) <= people.keys():
            self.recognizer = None  # A removed person must not be named while retraining.
        if dataset:
            protocol = replace(adapt_protocol(self.protocol, dataset), seed=self.recipe.seed)
            self.update_view(protocol=protocol)
        self.jobs.cancel_scopes(JobScope.DATASET)

    def _emit_dataset_events(self, renames: dict[str, str]) -> None:
        self.train()
        if renames:
            self.people_renamed.emit(renames)
        self.dataset_changed.emit()
        self.settings_changed.emit()
        self.trial_changed.emit()
        self.recognizer_changed.emit()

    # Edits

    def _apply_step(self, step: UndoStep, dataset: Dataset, records: Records | None) -> None:
        contents = self.document.current.with_dataset(dataset)
        for section, section_records in (records or {}).items():
            workspace = section.write(contents.workspace, section_records)
            contents = replace(contents, workspace=workspace)
        self.document.apply_step(step, contents)

    def apply_edit(
        self,
        dataset: Dataset,
        description: str = "Edit",
        save: bool = False,
        records: Records | None = None,
    ) -> None:
        """Adopt `dataset` and `records` as one undoable step. With `save`, write it at once."""
        self.jobs.cancel(LOAD_JOB)  # Its result would replace this edit without a question.
        with self.track_changes():
            self._apply_step(UndoStep(description, is_autosaved=save), dataset, records)

    def add_faces(
        self,
        faces: Sequence[Face],
        names: Sequence[str],
        description: str = "",
        alignment: AlignmentConfig | None = None,
        records: Records | None = None,
    ) -> None:
        """Add `faces` and save at once; faces that are added to the sample wait for Save.

        With `alignment`, the sample gives way to the default group, which is aligned that way.
        """
        description = description or f"Add {format_count(len(faces), 'image')}"
        if self.dataset and not (alignment and self.document.is_sample):
            self.apply_edit(self.dataset.add_faces(faces, names), description, True, records)
            return
        if alignment is None:
            raise ValueError("alignment is required to start a group.")
        group = replace(EMPTY_DATASET, alignment=alignment).add_faces(faces, names)
        self.jobs.cancel(LOAD_JOB)
        with self.track_changes():
            recipe = self.recipe.changed(features="auto").as_dict()
            self.document.current = replace(self.document.current, recipe=recipe)
            step = UndoStep(description, is_autosaved=True, replaced=self.document.start_group())
            self._apply_step(step, group, records)

    def get_records[T](self, section: Section[T]) -> tuple[T, ...]:
        if section not in self._records:
            self._records[section] = section.read(self.document.current.workspace)
        return self._records[section]

    def set_records[T](
        self, section: Section[T], records: Iterable[T], description: str = "", save: bool = False
    ) -> None:
        """Replace `section`. With a `description` it can be undone; `save` writes it at once."""
        with self.track_changes():
            step = UndoStep(description, is_autosaved=save)
            self._apply_step(step, self.document.current.dataset, {section: records})

    def push_undo_step(self, description: str, on_undo: Callback, on_redo: Callback) -> None:
        """Record an action that has been done and that leaves the document unchanged."""
        self.document.push_step(UndoStep(description, on_undo=on_undo, on_redo=on_redo))
        self.document_changed.emit()

    def undo(self) -> None:
        self._revert_step(is_undo=True)

    def redo(self) -> None:
        self._revert_step(is_undo=False)

    def _revert_step(self, is_undo: bool) -> None:
        steps, opposite_steps = self.document.undo_steps, self.document.redo_steps
        if not is_undo:
            steps, opposite_steps = opposite_steps, steps
        if not steps:
            return
        if steps[-1].replaced is not None and self.saver.is_saving:
            # Only the write finds out whether the group's file holds other people.
            self.saver.call_after_saving(partial(self._revert_step, is_undo))
            return
        opposite_steps.append(step := steps.pop())
        with self.track_changes():
            self.document.revert_step(step)
        if callback := step.on_undo if is_undo else step.on_redo:
            callback()
        self.post_status(f"{'Undone' if is_undo else 'Redone'}: {step.description}.")

    # Settings and training

    @property
    def protocol(self) -> SplitProtocol:
        return self.view.protocol

    @property
    def resolved_recipe(self) -> Recipe:
        """The recipe with concrete features, once training has resolved them."""
        result = self.training_result
        if result and self.recipe.features == result.requested_recipe.features == "auto":
            return self.recipe.changed(features=result.recipe.features)
        return self.recipe

    @property
    def is_training(self) -> bool:
        return self.jobs.is_active(TRAIN_JOB)

    @property
    def is_trial_stale(self) -> bool:
        """Whether the trial is from other settings, because retraining failed or was cancelled."""
        result = self.training_result
        if result is None or self.is_training:
            return False
        return (_get_training_settings(result.requested_recipe), result.protocol) != (
            _get_training_settings(self.recipe),
            self.protocol,
        )

    def set_recipe(self, recipe: Recipe) -> None:
        previous, self.recipe = self.recipe, recipe
        self.document.current = replace(self.document.current, recipe=recipe.as_dict())
        self.update_view(protocol=replace(self.protocol, seed=recipe.seed))
        if _get_training_settings(previous) != _get_training_settings(recipe):
            self.train()
        elif self.recognizer and self.dataset and self._recognizer_key == (self.dataset, previous):
            self.set_recognizer(self.recognizer.with_false_accept(recipe.false_accept))
        self.settings_changed.emit()
        self.document_changed.emit()

    def set_protocol(self, protocol: SplitProtocol, fold_index: int = 0) -> None:
        """`fold_index` selects the split to show when `protocol` gives several."""
        protocol = replace(protocol, seed=self.recipe.seed)
        if (protocol, fold_index) != (self.protocol, self.fold_index):
            self.update_view(protocol=protocol)
            self.fold_index = fold_index
            self.train()
        self.settings_changed.emit()

    def train(self) -> None:
        """Train the recipe on the split in the background, and score the held-out images."""
        dataset = self.dataset
        self._requested_recognizer_key = self.training_error = None
        self.training_started.emit()
        if dataset is None:
            self.jobs.cancel(TRAIN_JOB)
            return
        work = partial(
            train_on_split, dataset, self.recipe, self.protocol, self.fold_index, self.cache
        )
        on_partial, on_error = self._on_iteration, self._on_training_failed
        self.jobs.submit(
            TRAIN_JOB, work, self._on_trained, on_partial=on_partial, on_error=on_error
        )

    def _on_iteration(self, trial: Trial) -> None:
        self.trial, self.is_iterating = trial, True
        self.trial_changed.emit()

    def _on_trained(self, result: TrainingResult) -> None:
        self.training_result, self.trial, self.is_iterating = result, result.trial, False
        self.trial_changed.emit()

    def _on_training_failed(self, error: Exception) -> None:
        self.training_error = error
        self.post_error(error)

    def _on_jobs_changed(self) -> None:
        if self.is_iterating and not self.is_training:  # Show the last complete model again.
            self.trial = self.training_result.trial if self.training_result else None
            self.is_iterating = False
            self.trial_changed.emit()

    def cancel_jobs(self) -> None:
        """Stop all work except writing."""
        self.jobs.cancel_scopes(JobScope.DATASET, JobScope.SESSION)
        self.jobs.interrupt_writes()

    def reload_networks(self) -> None:
        """Retry failed downloads and retrain, after the networks available have changed."""
        downloads.reset_failures()
        self.networks_changed.emit()
        self._recognizer_key = None
        self.jobs.cancel(RECOGNIZER_JOB)
        self.train()
        self.settings_changed.emit()
        self.recognizer_changed.emit()

    @property
    def current_recognizer(self) -> Recognizer | None:
        """The recognizer, unless it lags behind the faces or the recipe."""
        return self.recognizer if self._recognizer_key == (self.dataset, self.recipe) else None

    def request_recognizer(self, retry: bool = False) -> None:
        """Train on all faces. Without `retry`, a request that failed is not repeated."""
        dataset, recipe, previous = self.dataset, self.recipe, self.recognizer
        if dataset is None or self.current_recognizer:
            return
        is_requested = self._requested_recognizer_key == (dataset, recipe)
        if is_requested and (not retry or self.jobs.is_active(RECOGNIZER_JOB)):
            return
        self._requested_recognizer_key = dataset, recipe

        def submit_job() -> None:
            if (dataset, recipe) == (self.dataset, self.recipe) and not self.current_recognizer:
                self.jobs.submit(
                    RECOGNIZER_JOB,
                    partial(Recognizer, dataset, recipe, cache=self.cache, previous=previous),
                    self.set_recognizer,
                )

        self.saver.call_after_saving(submit_job)  # A save trains the same recognizer.

    def set_recognizer(self, recognizer: Recognizer) -> None:
        """Adopt `recognizer`, unless its faces are outdated or the current one is up to date."""
        dataset = self.dataset
        if dataset and have_same_faces(recognizer.dataset, dataset) and not self.current_recognizer:
            self.recognizer = recognizer
            self._recognizer_key = dataset, recognizer.requested_recipe
            self.recognizer_changed.emit()

    # People, selection, pins and runs

    @property
    def visible_labels(self) -> list[int]:
        people = self.dataset.people if self.dataset else ()
        return [label for label, name in enumerate(people) if name not in self.hidden_people]

    def set_visible_people(self, names: Iterable[str]) -> None:
        people = self.dataset.people if self.dataset else ()
        self.hidden_people = frozenset(people) - frozenset(names)
        self.visible_people_changed.emit()

    def get_person_style(self, name: str) -> int:
        """Return the marker style of `name`; a name that is not in the dataset gets the next."""
        styles = self._styles
        return styles[name] if name in styles else max(styles.values(), default=-1) + 1

    @property
    def current_row(self) -> int | None:
        return self.selected_rows[0] if self.selected_rows else None

    def select_rows(self, rows: Iterable[int]) -> None:
        selected_rows = tuple(dict.fromkeys(map(int, rows)))
        if selected_rows != self.selected_rows:
            self.selected_rows = selected_rows
            self.selection_changed.emit()

    @property
    def pins(self) -> tuple[Pin, ...]:
        return self.get_records(PINS)

    @property
    def runs(self) -> tuple[Run, ...]:
        return self.get_records(RUNS)

    def add_run(self, run: Run) -> None:
        self.set_records(RUNS, (*self.runs, run))


def _get_training_settings(recipe: Recipe) -> dict[str, Any]:
    """The false accept rate only moves the verifier's threshold."""
    return recipe.as_dict() | {"false_accept": None}
