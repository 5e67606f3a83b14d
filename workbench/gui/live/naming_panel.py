"""The card beside the video: the selected face's shots, its name, and enrolment."""

from PySide6.QtCore import QStringListModel, Qt
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QCompleter, QLineEdit

from workbench.app.live_naming import NamingController, NamingStage, Selection
from workbench.datasets.names import MAX_NAME_LENGTH
from workbench.gui import dialogs
from workbench.gui.dialogs import Button
from workbench.gui.live.source_bar import choose_video
from workbench.gui.widgets.controls import (
    ElidedLabel,
    create_button,
    create_label,
    create_tool_button,
    describe_widget,
    set_style_property,
)
from workbench.gui.widgets.gallery import FaceGallery, Tile
from workbench.gui.widgets.layout import Card, create_column, create_row
from workbench.utils.text import format_count, truncate_text
from workbench.video.enrollment import TARGET_SAMPLE_COUNT
from workbench.video.samples import FaceSample
from workbench.video.sources import VideoFile


class NamingPanel(Card):
    def __init__(self, naming: NamingController) -> None:
        layout = create_column(spacing=6)
        super().__init__("", layout)
        self._naming, self._live = naming, naming.live
        self._shown_shots: tuple[FaceSample, ...] = ()
        self._title_label = describe_widget(ElidedLabel(role="strong"), "Selection")
        self._hint_label = describe_widget(create_label(role="muted", wrap=True), "Enrolment")
        self._shots = FaceGallery("Shots", line_count=0, image_height=46)
        self._shots.make_strip().allow_multiple_selection()
        self._shots.connect_selection(self._on_shots_selected)
        self._name_edit = describe_widget(QLineEdit(), "Name", "A new or an enrolled person.")
        self._name_edit.setPlaceholderText("Who is this?")
        self._name_edit.setMaxLength(MAX_NAME_LENGTH)
        self._name_edit.setMinimumWidth(90)
        self._names = QStringListModel(self)
        completer = QCompleter(self._names, self)
        completer.setCaseSensitivity(Qt.CaseSensitivity.CaseInsensitive)
        self._name_edit.setCompleter(completer)
        self._name_edit.textChanged.connect(lambda _: self.redraw())
        self._keep_button = create_button(
            "Keep", self._keep_shots, "Enrol these shots and save the group (Enter).", "mdi6.check"
        )
        self._name_edit.returnPressed.connect(self._keep_button.click)
        self._reject_button = create_button(
            "Not this person", naming.reject_name, "Take the name off this face."
        )
        self._capture_button = create_button(
            "Guided enrolment",
            naming.start_capture,
            "Takes a dozen views of the selected face, or the largest, in about ten seconds.",
            "mdi6.face-recognition",
        )
        self._finish_button = create_button("Finish", naming.finish_capture)
        self._scan_button = create_button(
            "Scan whole video",
            self._scan_open_video,
            "Finds this person's best shots in the whole file.",
        )
        self._file_button = create_button(
            "Enrol from video…",
            self.enroll_from_video,
            "Finds the best shots of the main face in a video file.",
            "mdi6.account-plus-outline",
        )
        self._remove_button = create_tool_button(
            "mdi6.trash-can-outline", "Remove shots", self._remove_shots, "Omit the selected shots."
        )
        self._discard_button = create_tool_button("mdi6.close", "Discard", naming.discard)
        header = create_row(
            self._title_label,
            self._remove_button,
            self._discard_button,
            grow=self._title_label,
        )
        actions = create_row(
            self._reject_button,
            self._finish_button,
            self._scan_button,
            self._capture_button,
            self._file_button,
        )
        layout.addLayout(header)
        layout.addWidget(self._hint_label)
        layout.addWidget(self._shots)
        layout.addLayout(create_row(self._name_edit, self._keep_button, grow=self._name_edit))
        layout.addLayout(actions)
        contexts = Qt.ShortcutContext
        for key in (QKeySequence.StandardKey.Delete, QKeySequence.StandardKey.Backspace):
            QShortcut(key, self._shots, self._remove_shots, context=contexts.WidgetShortcut)
        QShortcut(
            QKeySequence.StandardKey.Cancel,
            self,
            lambda: self.select(Selection()),
            context=contexts.WidgetWithChildrenShortcut,
        )
        naming.changed.connect(self._on_naming_changed)
        self._live.source_changed.connect(self.redraw)
        self.redraw()

    def confirm_discard(self) -> bool:
        """Ask about shots that have not been kept; return whether to go on."""
        if not self._naming.has_unkept_shots:
            return True
        name, count = self._name_edit.text().strip(), len(self._naming.get_shots())
        text = f"The enrolment in progress has {format_count(count, 'shot')} not yet kept."
        buttons = Button.Save | Button.Discard | Button.Cancel
        answer = dialogs.ask_question(self, "Save these shots?", text, buttons)
        if answer == Button.Save:
            group = self._live.group
            people = list(group.people) if group else []
            name = name or dialogs.ask_name(self, "Save these shots", "Who is this?", people)
            if not name:
                return False
            self._naming.keep_shots(name)
        elif answer == Button.Discard:
            self._naming.discard()
        return answer in (Button.Save, Button.Discard)

    def select(self, selection: Selection, focus: bool = False) -> None:
        """Select a face; `focus` moves the keyboard to its name."""
        if not self.confirm_discard():
            return
        self._name_edit.clear()
        self._naming.select(selection)
        if focus:
            self.focus_name()

    def focus_name(self) -> None:
        if self._name_edit.isVisible():
            self._name_edit.setFocus()

    def enroll_from_video(self) -> None:
        if self.confirm_discard() and (path := choose_video(self, "Enrol from a video")):
            self.select(Selection())
            self._naming.scan_video(path)
            self.focus_name()

    def _scan_open_video(self) -> None:
        if isinstance(source := self._live.source, VideoFile):
            self._naming.scan_video(source.path)
            self.focus_name()

    def _keep_shots(self) -> None:
        self._naming.keep_shots(self._name_edit.text())

    def _on_shots_selected(self, _: list[int]) -> None:
        # A visible track keeps finding better shots, which must not move under the selection.
        self._naming.set_shots(self._shown_shots)

    def _remove_shots(self) -> None:
        if self._remove_button.isVisible():
            indices = self._shots.get_selected_indices()
            self._naming.set_shots(s for i, s in enumerate(self._shown_shots) if i not in indices)

    def _on_naming_changed(self) -> None:
        if self._naming.stage is NamingStage.IDLE:
            self._name_edit.clear()
        self._names.setStringList(list(self._live.group.people) if self._live.group else [])
        self.redraw()

    def _get_texts(self, shot_count: int) -> tuple[str, str]:
        naming, shots = self._naming, format_count(shot_count, "shot")
        match naming.stage:
            case NamingStage.IDLE:
                return "Name a face", "Click a face in the video or in a list to say who it is."
            case NamingStage.CAPTURING:
                return "Guided enrolment", f"{shot_count} of {TARGET_SAMPLE_COUNT} shots"
            case NamingStage.SCANNING:
                return "Scanning the video…", "You can type the name meanwhile."
            case NamingStage.REVIEWING:
                return "Review", f"{shots}. Remove any poor ones, and keep the rest."
        appearances = naming.get_appearances()
        if not appearances:
            return "Unknown", ""
        count = format_count(len(appearances), "appearance")
        details = (
            count if len(appearances) > 1 else truncate_text(appearances[-1].source.name, 32),
            shots,
        )
        return appearances[-1].title, " · ".join(details)

    def redraw(self) -> None:
        naming, source, stage = self._naming, self._live.source, self._naming.stage
        shots = naming.get_shots()
        if shots != self._shown_shots:
            self._shown_shots = shots
            self._shots.set_item_list([[Tile(shot.face.portrait, [])] for shot in shots])
        title, hint = self._get_texts(len(shots))
        name = self._name_edit.text().strip()
        has_conflict = naming.known_name not in (None, name)
        if has_conflict and naming.known_name:
            known_name = truncate_text(naming.known_name, 40)
            hint = f"This face already belongs to {known_name}: type that name to add to them."
        self._title_label.setText(title)
        self._hint_label.setText(hint)
        set_style_property(self._hint_label, "role", "error" if has_conflict else "muted")
        is_idle, is_selected = stage is NamingStage.IDLE, stage is NamingStage.SELECTED
        can_keep = is_selected or stage is NamingStage.REVIEWING
        is_video = isinstance(source, VideoFile)
        self._shots.empty_text = "No shots of this face are in memory." if is_selected else ""
        for widget in (self._shots, self._name_edit, self._keep_button):
            widget.setVisible(not is_idle)
        self._keep_button.setEnabled(can_keep and bool(name))
        self._reject_button.setVisible(is_selected and naming.get_current_name() is not None)
        self._finish_button.setVisible(stage is NamingStage.CAPTURING)
        self._scan_button.setVisible(is_selected and is_video)
        self._capture_button.setVisible(not naming.is_enrolling and not is_video)
        self._capture_button.setEnabled(source is not None)
        self._file_button.setVisible(is_idle)
        self._remove_button.setVisible(can_keep and bool(self._shots.get_selected_indices()))
        self._discard_button.setVisible(not is_idle)
