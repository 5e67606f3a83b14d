"""The card beside the video: the selected face's samples, its name, and enrolment."""

from PySide6.QtCore import QStringListModel, Qt
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QCompleter, QLineEdit

from workbench.app.live_naming import (
    NamingController,
    NamingStage,
    Question,
    Selection,
    get_suggestion,
)
from workbench.datasets.names import MAX_NAME_LENGTH
from workbench.gui import dialogs
from workbench.gui.dialogs import Button
from workbench.gui.live.source_bar import choose_video
from workbench.gui.widgets.controls import (
    ComboBox,
    ElidedLabel,
    create_button,
    create_checkbox,
    create_label,
    create_tool_button,
    describe_widget,
    escape_mnemonics,
)
from workbench.gui.widgets.gallery import FaceGallery, Tile
from workbench.gui.widgets.layout import Card, create_column, create_flow, create_row
from workbench.utils.text import format_count
from workbench.video.enrollment import TARGET_SAMPLE_COUNT
from workbench.video.samples import FaceSample
from workbench.video.sources import VideoFile


class NamingPanel(Card):
    def __init__(self, naming: NamingController) -> None:
        layout = create_column(spacing=6)
        super().__init__("", layout)
        self._naming, self._live = naming, naming.live
        self._shown_samples: tuple[FaceSample, ...] = ()
        self._title_label = describe_widget(ElidedLabel(role="strong"), "Selection")
        self._hint_label = describe_widget(create_label(role="muted", wrap=True), "Enrolment")
        self._samples = FaceGallery("Samples", line_count=0, image_height=40)
        self._samples.make_strip().allow_multiple_selection()
        self._samples.connect_selection(self._on_samples_selected)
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
            "Keep",
            self._assign_name,
            "Enrol these samples and save the group (Enter).",
            "mdi6.check",
        )
        self._name_edit.returnPressed.connect(self._keep_button.click)
        self._reject_button = create_button(
            "Not this person", naming.reject_name, "Take the name off this appearance only."
        )
        self._yes_button = create_button("Yes", naming.confirm_suggestion, primary=True)
        self._real_button = create_button(
            "Real person", naming.confirm_real_person, "This is no photo: count them as present."
        )
        self._merge_box = ComboBox("Merge with", {}, naming.merge_group, "They are one person.")
        self._merge_box.setPlaceholderText("Merge with…")
        self._split_button = create_button(
            "Split off",
            lambda: naming.split_group(self._get_selected_samples()),
            "The samples that you select above show someone else.",
        )
        self._dismiss_button = create_button("Dismiss", naming.dismiss_group, "Remove this card.")
        self._sample_box = create_checkbox(
            "Add to the sample database",
            lambda is_checked: setattr(naming, "adds_to_sample", is_checked),
            tooltip="Otherwise the name starts a group of your own.",
        )
        self._capture_button = create_button(
            "Guided enrolment",
            naming.start_capture,
            "Takes a dozen views of the selected face, or the largest, in about ten seconds.",
            "mdi6.face-recognition",
        )
        self._finish_button = create_button("Finish", naming.finish_capture)
        self._scan_button = create_tool_button(
            "mdi6.movie-search-outline",
            "Scan whole video",
            self._scan_open_video,
            "Scan the whole video for this person's best samples.",
        )
        self._file_button = create_button(
            "Enrol from video…",
            self.enroll_from_video,
            "Finds the best samples of the main face in a video file.",
            "mdi6.account-plus-outline",
        )
        self._remove_button = create_tool_button(
            "mdi6.trash-can-outline",
            "Remove samples",
            self._remove_samples,
            "Omit the selected samples.",
        )
        self._discard_button = create_tool_button("mdi6.close", "Discard", naming.discard)
        header = create_row(
            self._title_label,
            self._scan_button,
            self._remove_button,
            self._discard_button,
            grow=self._title_label,
        )
        actions = create_flow(
            self._yes_button,
            self._real_button,
            self._reject_button,
            self._merge_box,
            self._split_button,
            self._dismiss_button,
            self._finish_button,
            self._capture_button,
            self._file_button,
        )
        layout.addLayout(header)
        layout.addWidget(self._hint_label)
        layout.addWidget(self._samples)
        layout.addLayout(create_row(self._name_edit, self._keep_button, grow=self._name_edit))
        layout.addWidget(self._sample_box)
        layout.addWidget(actions)
        contexts = Qt.ShortcutContext
        for key in (QKeySequence.StandardKey.Delete, QKeySequence.StandardKey.Backspace):
            QShortcut(key, self._samples, self._remove_samples, context=contexts.WidgetShortcut)
        QShortcut(
            QKeySequence.StandardKey.Cancel,
            self,
            lambda: self.select(Selection()),
            context=contexts.WidgetWithChildrenShortcut,
        )
        naming.changed.connect(self._on_naming_changed)
        naming.question_asked.connect(self._ask_question)
        self._live.source_changed.connect(self.redraw)
        self.redraw()

    def confirm_discard(self) -> bool:
        """Ask about samples that have not been kept; return whether to go on."""
        if not self._naming.has_unkept_samples:
            return True
        name, count = self._name_edit.text().strip(), len(self._naming.get_samples())
        text = f"The enrolment in progress has {format_count(count, 'sample')} not yet kept."
        buttons = Button.Save | Button.Discard | Button.Cancel
        answer = dialogs.ask_question(self, "Save these samples?", text, buttons)
        if answer == Button.Save:
            group = self._live.group
            people = list(group.people) if group else []
            name = name or dialogs.ask_text(self, "Save these samples", "Who is this?", "", people)
            if not name:
                return False
            self._naming.assign_name(name)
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

    def confirm_suggestion(self, selection: Selection) -> None:
        self.select(selection)
        if self._naming.selection == selection:
            self._naming.confirm_suggestion()

    def _ask_question(self, question: Question) -> None:
        choices = {escape_mnemonics(text): action for text, action in question.choices.items()}
        answer = dialogs.ask_choice(self, "Enrol this face?", question.text, list(choices))
        choices.get(answer, question.on_cancel)()

    def enroll_from_video(self) -> None:
        if self.confirm_discard() and (path := choose_video(self, "Enrol from a video")):
            self.select(Selection())
            self._naming.scan_video(path)
            self.focus_name()

    def _scan_open_video(self) -> None:
        if isinstance(source := self._live.source, VideoFile):
            self._naming.scan_video(source.path)
            self.focus_name()

    def _assign_name(self) -> None:
        self._naming.assign_name(self._name_edit.text())

    def _on_samples_selected(self, _: list[int]) -> None:
        # A visible track keeps finding better samples, which must not move under the selection.
        self._naming.set_samples(self._shown_samples)

    def _get_selected_samples(self) -> list[FaceSample]:
        return [self._shown_samples[index] for index in self._samples.get_selected_indices()]

    def _remove_samples(self) -> None:
        if self._remove_button.isVisible():
            selected = self._get_selected_samples()
            self._naming.set_samples(each for each in self._shown_samples if each not in selected)

    def _on_naming_changed(self) -> None:
        if self._naming.stage is NamingStage.IDLE:
            self._name_edit.clear()
        self._names.setStringList(list(self._live.group.people) if self._live.group else [])
        self.redraw()

    def _get_texts(self, sample_count: int) -> tuple[str, str]:
        naming, samples = self._naming, format_count(sample_count, "sample")
        match naming.stage:
            case NamingStage.IDLE:
                return "Name a face", "Click a face in the video or in a list to say who it is."
            case NamingStage.CAPTURING:
                return "Guided enrolment", f"{sample_count} of {TARGET_SAMPLE_COUNT} samples"
            case NamingStage.SCANNING:
                return "Scanning the video…", "You can type the name meanwhile."
            case NamingStage.REVIEWING:
                return "Review", f"{samples}. Remove any poor ones, and keep the rest."
        appearances = naming.get_appearances()
        if not appearances:
            return "Unknown", ""
        suggestion = get_suggestion(appearances)
        title = f"Is this {suggestion}?" if suggestion else appearances[-1].title
        note = "possible photo" if appearances[-1].is_possible_photo else samples
        return f"{title} · {note}", ""

    def redraw(self) -> None:
        naming, source, stage = self._naming, self._live.source, self._naming.stage
        samples = naming.get_samples()
        if samples != self._shown_samples:
            self._shown_samples = samples
            self._samples.set_item_list([[Tile(sample.face.portrait, [])] for sample in samples])
        title, hint = self._get_texts(len(samples))
        self._title_label.setText(title)
        self._hint_label.setText(hint)
        self._hint_label.setVisible(bool(hint))
        is_idle, is_selected = stage is NamingStage.IDLE, stage is NamingStage.SELECTED
        can_keep = is_selected or stage is NamingStage.REVIEWING
        is_video, has_selected_samples = (
            isinstance(source, VideoFile),
            bool(self._get_selected_samples()),
        )
        appearances = naming.get_appearances() if is_selected else []
        is_named, suggestion = any(each.name for each in appearances), get_suggestion(appearances)
        group_id = naming.selection.group_id if is_selected else None
        groups = self._live.log.get_unknown_groups() if group_id else []
        others = {
            each.group_id: each.appearances[-1].title
            for each in groups
            if each.group_id != group_id
        }
        if not self._merge_box.view().isVisible():
            self._merge_box.set_options(others)
            self._merge_box.set_value(None)
        self._samples.empty_text = "No samples of this face are in memory." if is_selected else ""
        self._sample_box.setChecked(naming.adds_to_sample)
        self._keep_button.setEnabled(can_keep and bool(self._name_edit.text().strip()))
        self._capture_button.setEnabled(source is not None)
        self._split_button.setEnabled(has_selected_samples)
        for widget in (self._samples, self._name_edit, self._keep_button, self._discard_button):
            widget.setVisible(not is_idle)
        self._sample_box.setVisible(not is_idle and naming.state.document.is_sample)
        self._yes_button.setVisible(suggestion is not None)
        self._real_button.setVisible(is_named and appearances[-1].is_possible_photo)
        self._reject_button.setVisible(is_named or suggestion is not None)
        self._merge_box.setVisible(bool(others))
        self._split_button.setVisible(bool(group_id) and len(appearances) > 1)
        self._dismiss_button.setVisible(bool(group_id))
        self._finish_button.setVisible(stage is NamingStage.CAPTURING)
        self._scan_button.setVisible(is_selected and is_video)
        self._capture_button.setVisible(not (naming.is_enrolling or is_video or group_id))
        self._file_button.setVisible(is_idle)
        self._remove_button.setVisible(can_keep and has_selected_samples)
