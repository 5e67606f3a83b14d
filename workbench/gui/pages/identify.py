"""Naming the faces in photos that the user drops or chooses."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import cv2
from PySide6.QtWidgets import QLayout

from workbench.app.identification import write_results_csv
from workbench.app.jobs import BackgroundValue, JobScope
from workbench.app.photo_identification import PhotoIdentification, PhotoResults
from workbench.app.state import RECOGNIZER_JOB, AppState
from workbench.datasets.images import read_image
from workbench.detection.alignment import resize_image
from workbench.gui import dialogs
from workbench.gui.page import Export, Page, PageHost, PrimaryAction
from workbench.gui.widgets.controls import create_button, create_label
from workbench.gui.widgets.gallery import FaceGallery, Tile
from workbench.gui.widgets.images import ImageView
from workbench.gui.widgets.key_figures import KeyFigure
from workbench.gui.widgets.layout import (
    Card,
    create_column,
    create_flow,
    create_row,
    create_splitter,
)
from workbench.gui.widgets.placeholder import Preview
from workbench.recognition.recognizer import MATCH_COUNT, Identification, Recognizer
from workbench.reporting.report import Report, Table
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError
from workbench.utils.file_kinds import IMAGE_SUFFIXES
from workbench.utils.text import format_count
lazy from workbench.gui.cluster_dialog import ClusterDialog
lazy from workbench.gui.occlusion_dialog import open_recognizer_occlusion

_PREVIEW_SIDE = 800


def _create_preview(selection: tuple[Path, tuple[int, ...]]) -> Array | None:
    """Return the photo with a frame around one face, or None if it can no longer be read."""
    path, box = selection
    try:
        image = read_image(path)
    except WorkbenchError:
        return None
    scale = _PREVIEW_SIDE / max(image.shape[:2])
    size = max(1, round(image.shape[1] * scale)), max(1, round(image.shape[0] * scale))
    preview = resize_image(image, size).copy()
    left, top, width, height = (round(value * scale) for value in box)
    for color, thickness in (((0, 0, 0), 12), ((255, 255, 255), 6)):
        cv2.rectangle(preview, (left, top), (left + width, top + height), color, thickness)
    return preview


def _write_copies(recognizer: Recognizer, entries: list[dict[str, Any]], directory: Path) -> int:
    from workbench.app.annotation import write_annotated_copies

    return len(write_annotated_copies(recognizer, entries, directory))


class IdentifyPage(Page):
    """The photos are identified again whenever the recipe or the people change."""

    panel_parts = ("recipes", "form")
    needs_images = True
    observed_events = ("recognizer_changed", "settings_changed", "training_started")
    preview = Preview(
        "photo",
        "Every face in your photos, with its name and closest people",
        "Strangers stay unknown. Click a face to say who it is or is not.",
    )

    def __init__(self, state: AppState, host: PageHost) -> None:
        super().__init__(state, host)
        self.controller = state.get_shared(PhotoIdentification)
        self.controller.changed.connect(self.invalidate)
        self._shown: PhotoResults | None = None
        self._faces: list[tuple[Path, Identification]] = []
        self._photo: BackgroundValue[tuple[Path, tuple[int, ...]], Array | None] = self.add_value(
            BackgroundValue(state.jobs, "photo", _create_preview)
        )
        self.add_value(self.controller.value)

    def refresh(self) -> None:
        if self.isVisible():  # Also behind the placeholder, which stays until there are results.
            self.controller.request_results()
        super().refresh()

    def get_placeholder_text(self) -> str:
        if text := self.check_dataset():
            return text
        if self.controller.current:
            return ""
        if self.controller.value.is_running or self.state.jobs.is_active(RECOGNIZER_JOB):
            return "Identifying…"
        return "Drop photos anywhere on the window, or choose them."

    def get_primary_action(self) -> PrimaryAction:
        return PrimaryAction(
            "Choose photos…", self.choose_files, "mdi6.image-plus", self.state.dataset is not None
        )

    def build(self) -> QLayout:
        self._gallery = FaceGallery("Identifications", image_height=82)
        self._gallery.set_text_beside(3)
        self._matches = FaceGallery("Closest people", image_height=34)
        self._matches.set_text_beside(2)
        self._matches.setSelectionMode(FaceGallery.SelectionMode.NoSelection)
        self._matches.setFixedHeight(MATCH_COUNT * (self._matches.item_size.height() + 2) + 8)
        self._gallery.connect_current(lambda _: self._update_inspector())
        self._gallery.activated.connect(self._assign_name)
        self._photo_view = ImageView("Photo", height=None)
        self._confirm_button = create_button(
            "Yes, it is", self._confirm_suggestion, "Enrol this face as that person.", "mdi6.check"
        )
        self._assign_button = create_button(
            "This is…", self._assign_name, "Enrol this face under a name.", "mdi6.account-edit"
        )
        self._reject_button = create_button(
            "Wrong name", self._reject_name, "This is not that person.", "mdi6.account-cancel"
        )
        self._explain_button = create_button(
            "Explain match", self._explain_match, "Which parts of the face decided?", "mdi6.blur"
        )
        content = create_column(
            self._photo_view,
            create_label("The method’s best people, with their scores", "muted"),
            self._matches,
            self._confirm_button,
            create_row(self._assign_button, self._reject_button),
            self._explain_button,
            grow=self._photo_view,
        )
        self._inspector = Card("", content)
        splitter = create_splitter((self._gallery, 2), (self._inspector, 1))
        controls = create_flow(
            create_button("Choose directory…", self.choose_directory, icon="mdi6.folder-image"),
            create_button(
                "Save CSV…",
                lambda: self.host.export_file(self.get_exports()[0]),
                "A table with one row per face.",
                "mdi6.table",
            ),
            create_button(
                "Save annotated copies…",
                self._save_annotated_copies,
                "A copy of each photo with boxes and names.",
                "mdi6.image-edit-outline",
            ),
        )
        return create_column(controls, splitter, grow=splitter)

    def redraw(self) -> None:
        results, previous = self.controller.current, self._shown
        assert results is not None
        self._shown, self._faces = results, results.faces

        def create_item(index: int) -> list[Tile]:
            path, found = self._faces[index]
            name = self._get_name(found)
            score = "Too small" if found.is_too_small else f"Score {found.score:.2f}"
            style = self.state.get_person_style(name) if name else None
            return [Tile(found.face.portrait, [self._get_title(found), score, path.name], style)]

        is_same_batch = previous is not None and previous.paths is results.paths
        self._gallery.set_items(len(self._faces), create_item, keep_position=is_same_batch)
        if self._faces and not self._gallery.currentIndex().isValid():
            self._gallery.set_current_index(0)
        self._update_inspector()

    def _get_name(self, found: Identification) -> str | None:
        """A person who has been removed is not named while the results are computed again."""
        dataset = self.state.dataset
        return found.name if dataset and found.name in dataset.people else None

    def _get_title(self, found: Identification) -> str:
        question = found.suggestion and f"Is this {found.suggestion}?"
        return self._get_name(found) or question or "Unknown"

    def _create_match_items(self, found: Identification) -> list[list[Tile]]:
        dataset, items = self.state.dataset, []
        for person, score in found.matches:
            if dataset and person in dataset.people:
                example = dataset.faces[dataset.names.index(person)]
                lines = [person, f"{score:.2f}"]
                items.append([Tile(example.portrait, lines, self.state.get_person_style(person))])
        return items

    def _get_selection(self) -> tuple[Path, Identification] | None:
        index = self._gallery.currentIndex().row() if self.is_built else -1
        return self._faces[index] if 0 <= index < len(self._faces) else None

    def _update_inspector(self) -> None:
        selection = self._get_selection()
        self._inspector.setEnabled(selection is not None)
        if selection is None:
            return
        path, found = selection
        self._photo.request((path, found.box))
        name, photo = self._get_name(found), self._photo.current
        self._inspector.set_title(self._get_title(found))
        self._photo_view.set_pixels(found.face.crop if photo is None else photo)
        self._matches.set_item_list(self._create_match_items(found))
        self._confirm_button.setVisible(found.suggestion is not None)
        self._assign_button.setEnabled(not found.is_too_small)
        self._reject_button.setEnabled(bool(name or found.suggestion))

    def _confirm_suggestion(self) -> None:
        if (selection := self._get_selection()) and (name := selection[1].suggestion):
            self.controller.assign_name(*selection, name)

    def _assign_name(self, *_: object) -> None:
        if (selection := self._get_selection()) and not selection[1].is_too_small:
            path, found = selection
            people, initial = list(self.dataset.people), self._get_name(found) or ""
            if name := dialogs.ask_text(self, "Name this face", "This is:", initial, people):
                self.controller.assign_name(path, found, name)

    def _reject_name(self) -> None:
        if selection := self._get_selection():
            self.controller.reject_name(selection[1])

    def _explain_match(self) -> None:
        if self._shown and (selection := self._get_selection()):
            open_recognizer_occlusion(self, self.state, self._shown.recognizer, selection[1].face)

    def choose_files(self) -> None:
        name_filter = dialogs.format_name_filter("Photos", IMAGE_SUFFIXES)
        if paths := dialogs.choose_files(self, "Identify photos", name_filter, multiple=True):
            self.identify_paths(paths)

    def choose_directory(self) -> None:
        if directory := dialogs.choose_directory(self, "Identify a directory of photos"):
            self.identify_paths([directory])

    def identify_paths(self, paths: Sequence[Path]) -> None:
        self.controller.set_paths(paths)

    def cluster_photos(self) -> None:
        if directory := dialogs.choose_directory(self, "Cluster unlabelled photos"):
            ClusterDialog(self, self.state, self.host.documents, directory).open()

    def _get_entries(self) -> list[dict[str, Any]]:
        return [result.as_dict() for result in self._shown.results] if self._shown else []

    def _save_annotated_copies(self) -> None:
        directory = dialogs.choose_directory(self, "Save annotated copies")
        if directory and self._shown:
            self.state.jobs.submit(
                f"export {directory}",
                partial(_write_copies, self._shown.recognizer, self._get_entries(), directory),
                lambda count: self.state.post_status(
                    f"Wrote {format_count(count, 'photo')} to {directory}."
                ),
                scope=JobScope.WRITE,
            )

    def get_key_figures(self) -> Sequence[KeyFigure]:
        if not (self.is_current and self._shown):
            return ()
        named_count = sum(self._get_name(found) is not None for _, found in self._faces)
        photos = format_count(len(self._shown.results), "photo")
        return (
            KeyFigure("Faces", f"{len(self._faces):,}", f"in {photos}"),
            KeyFigure("Named", f"{named_count:,}"),
            KeyFigure("Unknown", f"{len(self._faces) - named_count:,}"),
            KeyFigure(
                "Threshold",
                f"{self._shown.recognizer.threshold:.2f}",
                tooltip="The verifier's score that a face must exceed to get a name.",
            ),
        )

    def get_subtitle(self) -> str:
        if not (self.is_current and self._shown):
            return ""
        recognizer = self._shown.recognizer
        return (
            f"{recognizer.recipe.describe()}; trained on {recognizer.dataset.describe()}; "
            f"verified with {recognizer.verifier.similarity.title}."
        )

    def is_result_stale(self) -> bool:
        return self.controller.is_outdated

    def get_exports(self) -> Sequence[Export]:
        write = partial(write_results_csv, entries=self._get_entries())
        return (Export("Faces with boxes", {"csv": "CSV table"}, write),)

    def get_report(self) -> Report | None:
        if not self._shown:
            return None
        rows = [
            [path.name, found.name or "Unknown", found.matches[0][0], found.score]
            for path, found in self._faces
        ]
        heading = ["Photo", "Name", "Closest", "Score"]
        table = Table("Identifications", heading, rows, decimals=3, caption=self.get_subtitle())
        return Report("Identifications", (), [table], (), [self._shown.recognizer.recipe.as_dict()])

    def get_command(self) -> str:
        from workbench.evaluation.experiments.commands import format_identify_command

        if not self._shown:
            raise WorkbenchError("Choose photos first: the command needs their paths.")
        return format_identify_command(self.state.get_saved_model_path(), self._shown.paths)
