"""The import preview: the user picks the level, field or column that names the people."""

from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QLineEdit, QListWidget, QWidget

from workbench.datasets.label_inference.label_choice import (
    PREVIEW_FACE_COUNT,
    LabelCandidate,
)
from workbench.datasets.listing import ImportOptions
from workbench.gui.widgets.controls import (
    ElidedLabel,
    create_button,
    create_label,
    describe_widget,
    format_tooltip,
)
from workbench.gui.widgets.gallery import FaceGallery, Tile
from workbench.gui.widgets.layout import STRETCH, Card, create_column, create_row
from workbench.utils.errors import WorkbenchError
from workbench.utils.shell import format_command
from workbench.utils.text import format_count


def _capitalize(text: str) -> str:
    return text[:1].upper() + text[1:]


class ImportDialog(QDialog):
    """`options` holds the choice once the dialog is accepted."""

    def __init__(self, parent: QWidget, candidates: Sequence[LabelCandidate], reason: str) -> None:
        super().__init__(parent)
        self.setWindowTitle("Import preview")
        self.options: ImportOptions | None = None
        self._candidates = candidates
        self._list = describe_widget(QListWidget(), "Names from")
        self._list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._list.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self._list.setSpacing(2)
        for index, candidate in enumerate(candidates):
            people = format_count(len(candidate.people), "person")
            names = ", ".join(list(candidate.people)[:3])
            text = f"{_capitalize(candidate.title)}\n{people}: {names}"
            self._list.addItem(text + ", …" * (len(candidate.people) > 3))
            self._list.item(index).setToolTip(format_tooltip(text))
        self._pattern = describe_widget(
            QLineEdit(placeholderText=r"^(\w+?)_\d+"),
            "Label pattern",
            "A regular expression. Its first group is the name; with a / it is searched in the "
            "relative path, and otherwise in the file name.",
        )
        self._pattern.textChanged.connect(self._update_preview)
        self._gallery = FaceGallery("Preview", PREVIEW_FACE_COUNT, line_count=1, image_height=80)
        self._gallery.setSelectionMode(FaceGallery.SelectionMode.NoSelection)
        self._preview = Card("", self._gallery)
        self._status = ElidedLabel(role="caption")
        self._import_button = create_button("Import", self._accept_choice, primary=True)
        self._import_button.setDefault(True)
        choices = Card(
            "Names from",
            create_column(
                self._list, create_label("Or a pattern of your own", "muted"), self._pattern
            ),
        )
        choices.setFixedWidth(360)
        explanation = "Pick the option in which each row shows one person."
        layout = create_column(
            create_label("Who are the people?", "title"),
            create_label(
                f"{_capitalize(reason)}. {explanation}" if reason else explanation, wrap=True
            ),
            body := create_row(choices, self._preview, grow=self._preview),
            create_row(
                self._status, STRETCH, create_button("Cancel", self.reject), self._import_button
            ),
            grow=body,
        )
        layout.setContentsMargins(16, 14, 16, 14)
        self.setLayout(layout)
        self.resize(840, 520)
        self._list.currentRowChanged.connect(self._on_candidate_changed)
        self._list.itemDoubleClicked.connect(self._accept_choice)
        self._list.setCurrentRow(0)

    def _get_options(self) -> ImportOptions:
        if pattern := self._pattern.text():
            return ImportOptions(label_pattern=pattern)
        return self._candidates[self._list.currentRow()].options

    def _on_candidate_changed(self) -> None:
        self._pattern.clear()
        self._update_preview()

    def _update_preview(self) -> None:
        try:
            self._status.setText(
                f"In a command: {format_command(self._get_options().as_arguments())}"
            )
            self._import_button.setEnabled(True)
        except WorkbenchError as error:
            self._status.setText(str(error))
            self._import_button.setEnabled(False)
        if self._pattern.text():
            self._preview.set_title("Your pattern")
            self._gallery.empty_text = "The people that it finds are shown on the Faces page."
            self._gallery.set_item_list([])
            return
        candidate = self._candidates[self._list.currentRow()]
        shown = {name: faces for name, faces in candidate.faces.items() if faces}
        people = format_count(len(candidate.people), "person")
        images = format_count(sum(candidate.people.values()), "image")
        prefix = f"{len(shown)} of " if len(shown) < len(candidate.people) else ""
        self._preview.set_title(f"{prefix}{people}, {images}")
        self._gallery.empty_text = "No face was found in these images."
        self._gallery.set_item_list(
            [
                [Tile(face.portrait, [name], style) for face in faces]
                for style, (name, faces) in enumerate(shown.items())
            ]
        )

    def _accept_choice(self) -> None:
        if self._import_button.isEnabled():
            self.options = self._get_options()
            self.accept()


def choose_candidate(
    parent: QWidget, candidates: Sequence[LabelCandidate], reason: str = ""
) -> ImportOptions | None:
    """Return the options of the candidate that the user picks, or None if cancelled."""
    dialog = ImportDialog(parent, candidates, reason)
    dialog.exec()
    dialog.deleteLater()
    return dialog.options
