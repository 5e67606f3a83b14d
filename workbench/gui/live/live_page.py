"""The Live page: a camera, stream or video, who is in it, and naming them."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QLayout, QStackedWidget

from workbench.app.live import LiveController
from workbench.app.live_methods import MethodComparison
from workbench.app.live_naming import NamingController, NamingStage, Selection
from workbench.app.state import AppState
from workbench.attendance.reports import create_appearance_tables
from workbench.datasets.images import encode_png
from workbench.evaluation.experiments.commands import format_command_line
from workbench.gui.live import log_lists
from workbench.gui.live.form_dialogs import edit_meeting
from workbench.gui.live.method_grid import MethodGrid
from workbench.gui.live.naming_panel import NamingPanel
from workbench.gui.live.source_bar import PlaybackBar, SourceBar
from workbench.gui.live.video_view import Banner, FaceBox, VideoView
from workbench.gui.page import Export, Page, PageHost, PrimaryAction
from workbench.gui.widgets.controls import (
    ComboBox,
    SegmentedControl,
    create_button,
    create_tool_button,
)
from workbench.gui.widgets.key_figures import KeyFigure
from workbench.gui.widgets.layout import (
    STRETCH,
    Card,
    create_column,
    create_field,
    create_panel,
    create_row,
    create_splitter,
)
from workbench.reporting.report import Report
from workbench.utils.errors import WorkbenchError
from workbench.utils.files import atomic_write
from workbench.video.cameras import RESOLUTIONS, Camera
from workbench.video.sources import VideoFile
from workbench.video.tracking import TrackedFace

_LOG_REFRESH_MILLISECONDS = 400
_MIN_LIST_HEIGHT = 40
_LISTS = {  # The function that gives each list's entries, and its text while there are none.
    "Attendance": (log_lists.list_attendance, "Name a face to begin a group of your own."),
    "Unknown": (log_lists.list_unknown_groups, "Unknown faces are grouped here, in memory only."),
    "Appearances": (log_lists.list_appearances, "Each stay in view is listed here."),
}
_IDLE_BANNER = Banner(
    "The camera is off",
    "Press Start, or open a video or a stream.\nNo image is stored unless you name a face.",
)


class LivePage(Page):
    observed_events = ("recognizer_changed", "document_changed", "records_changed")
    panel_parts = ()
    needs_images = True

    def __init__(self, state: AppState, host: PageHost) -> None:
        super().__init__(state, host)
        self.controller = state.get_shared(LiveController)
        self.naming = state.get_shared(NamingController)
        self.comparison = MethodComparison(state)
        for value in self.comparison.values:
            self.add_value(value)
        self._shows_methods, self._shown_revision = False, -1
        self._log_timer = QTimer(self, interval=_LOG_REFRESH_MILLISECONDS)
        self._log_timer.timeout.connect(self._on_log_timer)

    def get_placeholder_text(self) -> str:
        return self.check_dataset() if self.state.dataset else ""

    def build(self) -> QLayout:
        controller = self.controller
        self._source_bar = SourceBar(controller, self._draw_frame)
        self._naming_panel = panel = NamingPanel(self.naming)
        self.video = VideoView()
        self.video.face_activated.connect(self._on_face_activated)
        self.video.suggestion_confirmed.connect(
            lambda key: panel.confirm_suggestion(Selection(key))
        )
        self.video.playback_toggled.connect(controller.toggle_playback)
        self._playback_bar = PlaybackBar(controller, self.save_snapshot)
        self._method_grid = MethodGrid(self.state, self.host, self.comparison)
        self._method_grid.hide()
        self._video_column = create_column(
            self.video, self._playback_bar, grow=self.video, spacing=6
        )
        log_card = self._create_log_card()
        self._log_column = create_column(log_card, panel, grow=log_card)
        self._log_panel = create_panel(self._log_column)
        splitter = create_splitter(
            (create_panel(self._video_column), 2), (self._log_panel, 1), (self._method_grid, 4)
        )
        modes = SegmentedControl("Mode", {False: "Roll call", True: "Five methods"}, self._set_mode)
        controller.source_changed.connect(self._on_source_changed)
        controller.result_changed.connect(self._draw_frame)
        self.comparison.answers_changed.connect(self._draw_frame)
        for event in (
            controller.names_changed,
            self.naming.changed,
            self.comparison.recipe_set.changed,
        ):
            event.connect(self.invalidate)
        controller.refresh_cameras()
        top_bar = create_row(self._source_bar, modes, grow=self._source_bar)
        return create_column(top_bar, splitter, grow=splitter, spacing=6)

    def _create_log_card(self) -> Card:
        self._lists = QStackedWidget()
        self._lists.setMinimumHeight(_MIN_LIST_HEIGHT)
        for title, (_, empty_text) in _LISTS.items():
            log_list = log_lists.LogList(f"{title} list", empty_text)
            log_list.entry_selected.connect(partial(self._naming_panel.select, focus=True))
            log_list.suggestion_confirmed.connect(self._naming_panel.confirm_suggestion)
            self._lists.addWidget(log_list)
        selector = SegmentedControl("List", dict(enumerate(_LISTS)), self._lists.setCurrentIndex)
        self._lists.currentChanged.connect(self.invalidate)
        clear_button = create_tool_button(
            "mdi6.broom",
            "Clear",
            self.controller.clear_log,
            "Forget all appearances and unknown faces. The register is kept.",
        )
        self._meeting_box = ComboBox(
            "Meeting", {}, self.controller.register.select_meeting, "Attendance is saved under it."
        ).make_shrinkable()
        field = create_field("Meeting", self._meeting_box)
        new_button = create_button("New…", self._start_meeting, "Start another meeting.")
        self._meeting_bar = create_panel(create_row(field, new_button, grow=field))
        header = create_row(selector, STRETCH, clear_button)
        return Card("", create_column(self._meeting_bar, header, self._lists, grow=self._lists))

    def request_values(self) -> None:
        self.controller.register.check_date()
        if self._shows_methods:
            self.comparison.request_methods()

    def redraw(self) -> None:
        register = self.controller.register
        meetings = [*register.get_register().meetings, register.meeting]
        self._meeting_box.set_options({each: each.describe() for each in meetings})
        self._meeting_box.set_value(register.meeting)
        self._meeting_bar.setVisible(self.controller.has_register)
        if self._shows_methods:
            self._method_grid.redraw()
        self._draw_frame()
        self._draw_log()

    def get_primary_action(self) -> PrimaryAction:
        controller = self.controller
        if controller.source and not controller.has_ended:
            return PrimaryAction("Stop", controller.stop, "mdi6.stop")
        source = self._source_bar.selected_source if self.is_built else None
        tooltip = f"Start {source.name}." if source else "Connect a camera, or open a video."
        return PrimaryAction("Start", self._start_source, enabled=bool(source), tooltip=tooltip)

    def get_key_figures(self) -> Sequence[KeyFigure]:
        cells = self.controller.get_cells().values()
        present_count = sum(cell.has_attended for cell in cells)
        if self._shows_methods:
            return ()
        return (
            KeyFigure("Present", f"{present_count:,}", f"of {len(cells):,}"),
            KeyFigure("Absent", f"{len(cells) - present_count:,}"),
            KeyFigure("Unknown", f"{len(self.controller.log.get_unknown_groups()):,}"),
        )

    def get_subtitle(self) -> str:
        group, recognizer = self.controller.group, self.controller.recognizer
        if group is None and self._shows_methods:
            return "Name your face to add it to the sample database's 40 people."
        if group is None:
            return "The first face that you name begins a new group."
        path = self.state.model_path
        parts = (path.name if path else group.title, group.describe())
        return " · ".join((*parts, recognizer.recipe.describe()) if recognizer else parts)

    def get_report(self) -> Report:
        recognizer = self.controller.recognizer
        tables = create_appearance_tables(self.controller.log.get_appearances())
        return Report("Live", (), tables, [], [recognizer.recipe.as_dict()] if recognizer else [])

    def get_command(self) -> str:
        source, flags = self._source_bar.selected_source, []
        if isinstance(source, VideoFile):
            argument = str(source.path)
        elif isinstance(source, Camera):
            argument = str(source.index)
            if source.resolution != RESOLUTIONS[0]:
                flags = ["--resolution", "{}x{}".format(*source.resolution)]
        elif source:
            argument = "STREAM_URL"  # The real one may contain a password.
        else:
            raise WorkbenchError("Choose a camera, a video or a stream for the command.")
        return format_command_line(
            "watch", str(self.state.get_saved_model_path()), argument, *flags
        )

    def confirm_close(self) -> bool:
        return not self.is_built or self._naming_panel.confirm_discard()

    def shut_down(self, timeout: float) -> bool:
        is_released = self.controller.shut_down(timeout)
        self.comparison.suspend()
        self._log_timer.stop()
        return is_released

    def open_video(self, path: Path) -> None:
        self.controller.start(VideoFile(path))

    def choose_video(self) -> None:
        self._source_bar.open_video()

    def choose_stream(self) -> None:
        self._source_bar.open_stream()

    def enroll_from_video(self) -> None:
        self._naming_panel.enroll_from_video()

    def save_snapshot(self) -> None:
        """Save the frame on screen now, at its full size and without overlays."""
        image = self.video.image
        if image is None:
            raise WorkbenchError("There is no frame to save; start a camera or open a video.")

        def write_snapshot(path: Path) -> None:
            with atomic_write(path) as stream:
                stream.write(encode_png(image))

        title = f"Snapshot {datetime.now():%Y%m%d-%H%M%S}"
        self.host.export_file(Export(title, {"png": "PNG image"}, write_snapshot))

    def _start_meeting(self) -> None:
        if meeting := edit_meeting(self, self.controller.register):
            self.controller.register.select_meeting(meeting)

    def _set_mode(self, shows_methods: bool) -> None:
        self._shows_methods = self.naming.adds_to_sample = shows_methods
        (self._video_column if shows_methods else self._log_column).addWidget(self._naming_panel)
        self._log_panel.setVisible(not shows_methods)
        self._method_grid.setVisible(shows_methods)
        self.comparison.suspend()
        self.invalidate()

    def _start_source(self) -> None:
        if source := self._source_bar.selected_source:
            self.controller.start(source)

    def _on_source_changed(self) -> None:
        source = self.controller.source
        self.host.set_camera_active(source is not None and source.is_live)
        if source and not self.controller.has_ended:
            self._log_timer.start()
        else:
            self._log_timer.stop()
        self.invalidate()

    def _on_face_activated(self, track_id: int | None) -> None:
        if track_id is not None or not self.naming.is_enrolling:
            self._naming_panel.select(Selection(track_id), focus=True)

    def _on_log_timer(self) -> None:
        if self.isVisible() and self._shown_revision != self.controller.log.revision:
            self._draw_log()
            self.update_header()

    def _draw_log(self) -> None:
        self._shown_revision = self.controller.log.revision
        log_list, (list_entries, _) = (
            self._lists.currentWidget(),
            [*_LISTS.values()][self._lists.currentIndex()],
        )
        if isinstance(log_list, log_lists.LogList) and not self._shows_methods:
            log_list.show_entries(list_entries(self.controller), self.naming.selection)
        self._naming_panel.redraw()

    def _create_face_box(self, face: TrackedFace, enrolling_id: int | None) -> FaceBox:
        appearance = self.controller.log.get_appearance(face.track_id)
        if appearance is None:
            return FaceBox(face.track_id, face.box, "")
        selection, suggestion = self.naming.selection, appearance.suggestion
        is_selected = face.track_id == (enrolling_id or selection.track_id)
        return FaceBox(
            face.track_id,
            face.box,
            f"Is this {suggestion}?" if suggestion else appearance.title,
            self.controller.get_person_style(appearance.name),
            is_selected or selection == Selection(group_id=appearance.group_id or -1),
            suggestion is not None,
            appearance.is_possible_photo,
        )

    def _get_badge(self) -> str:
        controller = self.controller
        if controller.is_preparing:
            return "Loading the networks…"
        if controller.group and controller.recognizer is None:
            return "Training…" if controller.state.jobs.active_keys else "Not trained"
        return "Ended" if controller.has_ended else "Paused" if controller.is_paused else ""

    def _draw_frame(self) -> None:
        result, status = self.controller.result, self.controller.status
        self.video.is_mirrored = self._source_bar.is_mirrored
        if result is None or result.frame is None:
            self.video.show_frame(None, (), Banner(status.message) if status else _IDLE_BANNER)
            boxes = {}
        else:
            progress = result.progress if self.naming.stage is NamingStage.CAPTURING else None
            banner = (
                Banner(progress.prompt, progress.hint, progress.fraction) if progress else Banner()
            )
            enrolling_id = progress.track_id if progress else None
            boxes = {self._create_face_box(face, enrolling_id): face for face in result.faces}
            self.video.show_frame(result.frame.image, list(boxes), banner, self._get_badge())
        if self.isVisible():
            self._playback_bar.redraw()
        faces = {box: face.sample.face for box, face in boxes.items() if face.sample}
        is_visible = self._method_grid.isVisible()
        self.controller.set_focus(self._method_grid.show_faces(faces) if is_visible else None)
