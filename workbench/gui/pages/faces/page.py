"""Browsing and correcting the dataset. The original files are never changed."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QLayout

from workbench.app.jobs import BackgroundValue, JobScope
from workbench.app.state import AppState
from workbench.datasets.browsing import get_caption_lines, group_rows, search_rows
from workbench.datasets.dataset import Dataset
from workbench.datasets.export import write_person_directories
from workbench.datasets.label_inference.label_choice import LabelCandidate
from workbench.datasets.loading import preview_labels
from workbench.datasets.names import normalize_name
from workbench.evaluation.experiments.commands import format_inspect_command
from workbench.features.cache import FeatureCache
from workbench.gui import dialogs
from workbench.gui.import_dialog import choose_candidate
from workbench.gui.page import Page, PageHost, PrimaryAction
from workbench.gui.pages.faces.grouped_gallery import GroupedGallery
from workbench.gui.pages.faces.health_panel import HealthPanel
from workbench.gui.pages.faces.inspector import Inspector
from workbench.gui.widgets.controls import ComboBox, SearchBox, create_button, create_link_button
from workbench.gui.widgets.gallery import Tile
from workbench.gui.widgets.key_figures import KeyFigure
from workbench.gui.widgets.layout import (
    create_column,
    create_field,
    create_flow,
    create_panel,
    create_row,
)
from workbench.gui.widgets.placeholder import Preview
from workbench.gui.widgets.tables import TableView
from workbench.recognition.curation.editing import load_new_faces
from workbench.recognition.curation.health import (
    FINDING_TITLES,
    Finding,
    check_dataset_health,
)
from workbench.reporting.report import Report, Table
from workbench.utils.errors import WorkbenchError, format_error
from workbench.utils.file_kinds import IMAGE_SUFFIXES
from workbench.utils.text import format_count, truncate_text

_SCOPES = {
    "all": "All images",
    "flagged": "Flagged",
    "train": "Training set",
    "test": "Test set",
    "selected": "Selection",
}
_CAPTION_LENGTH = 11
_MAX_FILTER_VALUES = 60
_MAX_MESSAGES = 5
_SIDE_WIDTH = 290


def _add_photos(
    dataset: Dataset, name: str, paths: Sequence[Path], cache: FeatureCache
) -> tuple[Dataset, list[str]]:
    """Return the extended dataset, and a message for each skipped photo and warning."""
    faces, messages = load_new_faces(dataset, name, paths, cache)
    return dataset.add_faces(faces, [name] * len(faces)), messages


class FacesPage(Page):
    observed_events = ("dataset_changed", "visible_people_changed", "trial_changed")
    panel_parts = ()
    shows_people_list = True
    preview = Preview(
        "gallery",
        "Every face in the dataset",
        "Search, group and correct the images, and fix mislabelled ones in one click.",
    )

    def __init__(self, state: AppState, host: PageHost) -> None:
        super().__init__(state, host)
        check_health = partial(check_dataset_health, cache=state.cache)
        self._health: BackgroundValue[Dataset, list[Finding]] = self.add_value(
            BackgroundValue(state.jobs, "health", check_health)
        )
        self._findings: list[Finding] | None = None
        self._shown_dataset: Dataset | None = None
        self._scope_rows: frozenset[int] = frozenset()
        self._shown_count = 0
        self._first_row: int | None = None
        state.selection_changed.connect(self._on_state_selection_changed)
        state.document_opened.connect(self._on_document_opened)

    def get_placeholder_text(self) -> str:
        return self.check_dataset()

    def is_result_stale(self) -> bool:
        return False

    def build(self) -> QLayout:
        self._search = SearchBox("Search faces", self.invalidate, "Name, file or field=value")
        self._search.setFixedWidth(210)
        self._scope = ComboBox("Show", _SCOPES, self._on_scope_changed)
        self._grouping = ComboBox("Group by", {}, self.invalidate).make_shrinkable()
        self._filter = ComboBox("Filter", {}, self.invalidate, "Show one value of a field.")
        self._filter.make_shrinkable().setMinimumContentsLength(12)
        self._metadata_fields = [
            create_field("Group by", self._grouping),
            create_field("Filter", self._filter),
        ]
        self._labels_button = create_link_button(
            "Change labels…",
            self._preview_labels,
            "Take the names from another directory level, file-name field or column.",
        )
        self._gallery = GroupedGallery("Faces", self._on_gallery_selection_changed)
        for key in (QKeySequence.StandardKey.Delete, Qt.Key.Key_Backspace):
            shortcut = QShortcut(QKeySequence(key), self._gallery, self._exclude_images)
            shortcut.setContext(Qt.ShortcutContext.WidgetShortcut)
        self._inspector = Inspector(
            [
                create_button("Exclude", self._exclude_images, "Leave these images out (Delete)."),
                create_button(
                    "Move to…", self._move_images, "Give them to another or a new person."
                ),
                create_button("Remove person", self._remove_person, "Leave out all their images."),
                create_button(
                    "Rename or merge…", self._rename_person, "A name in use merges the two people."
                ),
            ]
        )
        self._health_panel = HealthPanel(self._fix_finding, self._show_finding)
        self._skipped = TableView("Left out")
        side = create_panel(
            create_column(self._inspector, self._health_panel, grow=self._health_panel)
        )
        side.setFixedWidth(_SIDE_WIDTH)
        main = create_column(self._gallery, self._skipped, grow=self._gallery)
        controls = create_flow(
            self._search,
            create_field("Show", self._scope),
            *self._metadata_fields,
            self._labels_button,
        )
        body = create_row(main, side, grow=main)
        return create_column(controls, body, grow=body)

    def request_values(self) -> None:
        if self.dataset.has_images:
            self._health.request(self.dataset)

    def redraw(self) -> None:
        dataset, state = self.dataset, self.state
        scroll_position = self._gallery.verticalScrollBar().value()
        is_edit = self._shown_dataset is not None and dataset is not self._shown_dataset
        if dataset is not self._shown_dataset:
            self._show_dataset(dataset)
        self._findings = self._health.current if dataset.has_images else []
        self._health_panel.set_findings(dataset, self._findings, self._get_health_status())
        flagged_rows = set(dataset.flags).union(*(each.rows for each in self._findings or ()))
        rows, styles = self._filter_rows(flagged_rows), state.person_styles

        def create_tile(row: int) -> Tile:
            lines = get_caption_lines(dataset, row, _CAPTION_LENGTH)
            style = int(styles[dataset.labels[row]])
            return Tile(dataset.faces[row].portrait, lines, style, row in flagged_rows)

        field = self._grouping.value or ""
        self._shown_count, self._first_row = len(rows), next(iter(rows), None)
        self._gallery.test_rows = set(state.trial.rows.tolist()) if state.trial else ()
        self._gallery.empty_text = (
            "No image matches." if state.visible_labels else "Tick people to see their faces."
        )
        groups = group_rows(dataset, rows, field) if field else {"": rows}
        self._gallery.set_groups(groups, field, create_tile)
        if is_edit:
            self._gallery.doItemsLayout()
            self._gallery.verticalScrollBar().setValue(scroll_position)
        self._show_selection()

    def _show_dataset(self, dataset: Dataset) -> None:
        """Update the controls that depend on the dataset alone."""
        self._shown_dataset = dataset
        if self._scope.value == "selected":  # Its rows were those of the previous dataset.
            self._scope.set_value("all")
        counts = {
            field: values
            for field, values in dataset.metadata_counts.items()
            if len(values) <= _MAX_FILTER_VALUES
        }
        self._grouping.set_options({"": "Person"} | {f: truncate_text(f, 40) for f in counts})
        filters: dict[tuple[str, str] | None, str] = {None: "None"}
        for field in sorted(counts, key=lambda field: len(counts[field])):
            filters |= {(field, v): truncate_text(f"{field} = {v}", 60) for v in counts[field]}
        self._filter.set_options(filters)
        for widget in self._metadata_fields:
            widget.setVisible(bool(counts))
        self._labels_button.setVisible(bool(dataset.origin) and not self.state.model_path)
        self._skipped.set_table(self._create_skipped_table())
        self._skipped.fit_rows(3)
        self._skipped.setVisible(bool(dataset.skipped))

    def _filter_rows(self, flagged_rows: set[int]) -> list[int]:
        dataset, trial = self.dataset, self.state.trial
        mask = np.isin(dataset.labels, self.state.visible_labels)
        scopes = {
            "flagged": list(flagged_rows),
            "selected": list(self._scope_rows),
            "train": trial.model.rows if trial else [],
            "test": trial.rows if trial else [],
        }
        if self._scope.value in scopes:
            mask &= np.isin(np.arange(len(dataset)), scopes[self._scope.value])
        if self._filter.value:
            field, value = self._filter.value
            mask &= np.array(dataset.get_field(field)) == value
        order = np.argsort(dataset.labels, kind="stable")
        return search_rows(dataset, order[mask[order]].tolist(), self._search.text())

    def _get_health_status(self) -> str:
        if not self.dataset.has_images:
            return "The check needs images. Each tile shows the values of one feature vector."
        if self._health.error:
            return f"The check failed. {format_error(self._health.error)}"
        if self._findings is None:
            return "The check was stopped." if self._health.is_stopped else "Comparing the faces…"
        return "No mislabelled images, split or mixed people, or copies were found."

    def _create_skipped_table(self) -> Table:
        origin = self.dataset.origin
        prefix = f"{origin}/" if origin else ""
        rows = [[each.path.removeprefix(prefix), each.reason] for each in self.dataset.skipped]
        return Table("Left out", ["Left out", "Reason"], rows)

    def _reset_filters(self) -> None:
        self._search.clear()
        self._filter.set_value(None)
        self._scope.set_value("all")

    def _on_document_opened(self) -> None:
        self._shown_dataset = None
        if self.is_built:
            self._reset_filters()

    def _on_scope_changed(self, _: str) -> None:
        self._scope_rows = frozenset(self.state.selected_rows)
        self.invalidate()

    def _on_gallery_selection_changed(self, rows: list[int]) -> None:
        if self.is_current:
            self.state.select_rows(rows)

    def _on_state_selection_changed(self) -> None:
        if self.is_current and self.isVisible():
            self._show_selection()
        else:
            self._scope_rows = frozenset(self.state.selected_rows)
            self.invalidate()

    def _show_selection(self) -> None:
        self._gallery.set_selected_rows(self.state.selected_rows)
        rows = self._gallery.get_selected_rows()
        self._inspector.show_rows(self.dataset, rows, self._first_row)

    # Edits

    def _apply_edit(self, dataset: Dataset, edit: Callable[[], Dataset], description: str) -> None:
        # A load can finish while a question is open.
        if dataset is self.state.dataset:
            self.host.run_action(lambda: self.state.apply_edit(edit(), description))

    def _get_selection(self) -> tuple[Dataset, list[int]]:
        """Return the dataset as it is shown, and the selected rows among those shown."""
        assert self._shown_dataset is not None
        return self._shown_dataset, self._gallery.get_selected_rows()

    def _exclude_images(self) -> None:
        dataset, rows = self._get_selection()
        if rows:
            description = f"Exclude {format_count(len(rows), 'image')}"
            self._apply_edit(dataset, partial(dataset.remove_rows, rows), description)

    def _remove_person(self) -> None:
        dataset, rows = self._get_selection()
        if names := {dataset.names[row] for row in rows}:
            removed_rows = [row for row, name in enumerate(dataset.names) if name in names]
            people = format_count(len(names), "person") if len(names) > 1 else min(names)
            self._apply_edit(
                dataset, partial(dataset.remove_rows, removed_rows), f"Remove {people}"
            )

    def _ask_person(self, dataset: Dataset, title: str, prompt: str, initial: str) -> str:
        return dialogs.ask_text(self, title, prompt, initial, list(dataset.people))

    def _move_images(self) -> None:
        dataset, rows = self._get_selection()
        prompt = "Choose a person, or type a new name:"
        if rows and (
            name := self._ask_person(dataset, "Move images", prompt, dataset.names[rows[0]])
        ):
            description = f"Move {format_count(len(rows), 'image')} to {name}"
            self._apply_edit(dataset, partial(dataset.relabel_rows, rows, name), description)

    def _rename_person(self) -> None:
        dataset, rows = self._get_selection()
        if not rows:
            return
        old_name = dataset.names[rows[0]]
        prompt = f"Type a new name for {truncate_text(old_name, 40)}, or choose whom to merge with:"
        name = self._ask_person(dataset, "Rename or merge", prompt, old_name)
        if name and name != old_name:
            edit = partial(dataset.relabel_rows, dataset.get_rows(old_name), name)
            self._apply_edit(dataset, edit, f"Rename {old_name} to {name}")

    def _fix_finding(self, dataset: Dataset, finding: Finding) -> None:
        self._apply_edit(dataset, partial(finding.apply, dataset), finding.fix_title)

    def _show_finding(self, dataset: Dataset, finding: Finding) -> None:
        """Show the images of the people concerned, with those of `finding` selected."""
        if dataset is not self.state.dataset:
            return
        names = {finding.suggested_person, *(dataset.names[row] for row in finding.rows)}
        if not names.isdisjoint(self.state.hidden_people):
            self.state.set_visible_people(dataset.people)
        self._reset_filters()
        self._scope.set_value("selected")
        self.state.select_rows(finding.rows)
        self._scope_rows = frozenset(r for r, name in enumerate(dataset.names) if name in names)
        self.invalidate()

    def _require_dataset(self) -> Dataset:
        if not self.state.dataset:
            raise WorkbenchError("Open a dataset first.")
        return self.state.dataset

    def add_photos(self) -> None:
        """Ask for photos and a person, and add the faces with the dataset's alignment."""
        dataset, state = self._require_dataset(), self.state
        dataset.require_images("Adding photos")
        initial = "" if state.current_row is None else dataset.names[state.current_row]
        name_filter = dialogs.format_name_filter("Images", IMAGE_SUFFIXES)
        if not (paths := dialogs.choose_files(self, "Add photos", name_filter, multiple=True)):
            return
        prompt = "Choose the person in these photos, or type a new name:"
        name = self._ask_person(dataset, "Add photos", prompt, initial)
        if name and dataset is state.dataset:
            name = normalize_name(name)
            add = partial(_add_photos, dataset, name, paths, state.cache)
            state.jobs.submit("add-photos", add, partial(self._on_photos_added, dataset, name))

    def _on_photos_added(
        self, dataset: Dataset, name: str, result: tuple[Dataset, list[str]]
    ) -> None:
        extended, messages = result
        images = format_count(len(extended) - len(dataset), "image")
        self._apply_edit(dataset, lambda: extended, f"Add {images} to {name}")
        if self.state.dataset is not extended:
            return
        self.state.select_rows(range(len(dataset), len(extended)))
        if len(messages) > _MAX_MESSAGES:  # The warnings about identity come last.
            messages[:-_MAX_MESSAGES] = [f"{len(messages) - _MAX_MESSAGES:,} more warnings."]
        if not messages:
            self.state.post_status(f"Added {images} to {name}.")
            return

        def undo_addition() -> None:
            if self.state.dataset is extended:
                self.state.undo()

        text = " ".join([f"Added {images} to {name}.", *messages])
        self.state.post_notice(text, "Undo adding", undo_addition)

    def export_directories(self) -> None:
        """Write one directory of PNG files per person."""
        dataset = self._require_dataset()
        if directory := dialogs.choose_directory(self, "Export people as directories"):
            self.state.jobs.submit(
                f"export-directories:{directory}",
                partial(write_person_directories, dataset, directory),
                lambda root: self.state.post_status(f"Wrote {dataset.describe()} to {root}."),
                scope=JobScope.WRITE,
            )

    def _preview_labels(self) -> None:
        if (path := self.dataset.origin) is None:
            return
        state = self.state

        def on_candidates(candidates: list[LabelCandidate]) -> None:
            if (options := choose_candidate(self, candidates)) is not None:
                self.host.documents.confirm_discard(lambda: state.open(path, options=options))

        preview = partial(preview_labels, path, state.recipe.finder)
        state.jobs.submit("preview-labels", preview, on_candidates)

    # The header and exports

    def get_primary_action(self) -> PrimaryAction:
        return PrimaryAction(
            "Add photos…",
            self.add_photos,
            "mdi6.image-plus",
            enabled=bool(self.state.dataset and self.state.dataset.has_images),
            tooltip="Add photos to a person, or start a new one.",
        )

    def get_key_figures(self) -> Sequence[KeyFigure]:
        if not (dataset := self.state.dataset):
            return ()
        counts = dataset.people.values()
        low, high = min(counts), max(counts)
        is_filtered = self.is_current and self._shown_count < len(dataset)
        return (
            KeyFigure("People", f"{len(counts):,}"),
            KeyFigure("Images", f"{len(dataset):,}", f"{self._shown_count:,} shown" * is_filtered),
            KeyFigure("Images per person", f"{low:,}" if low == high else f"{low:,}–{high:,}"),
            KeyFigure("Left out", f"{len(dataset.skipped):,}", tooltip="Files that are not used."),
        )

    def get_subtitle(self) -> str:
        if not (dataset := self.state.dataset):
            return ""
        return f"{dataset.describe_source()}."

    def get_report(self) -> Report | None:
        if not (dataset := self.state.dataset):
            return None
        findings = (self._findings or []) if dataset is self._shown_dataset else []
        metadata = [
            [field, value, count]
            for field, counts in dataset.metadata_counts.items()
            for value, count in counts.items()
        ]
        flagged = [
            [dataset.get_caption(each.rows[0]), f"{FINDING_TITLES[each.kind]}. {each.message}"]
            for each in findings
        ]
        flagged += [[dataset.get_caption(row), flag] for row, flag in dataset.flags.items()]
        tables = [
            Table("People", ["Person", "Images"], list(dataset.people.items())),
            Table("Metadata", ["Field", "Value", "Images"], metadata),
            Table("Flagged", ["Image", "Reason"], flagged),
            self._create_skipped_table(),
        ]
        return Report("Faces", [self.get_subtitle()], [table for table in tables if table.rows])

    def get_command(self) -> str:
        source = self.state.get_command_source()
        return format_inspect_command(self._require_dataset(), source, self.state.recipe.finder)
