"""The Live page: a camera, stream or video, who is in it, and naming them."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QLayout, QStackedWidget

from workbench.app.jobs import JobScope
from workbench.app.live import LiveController
from workbench.app.live_naming import NamingController, NamingStage, Selection
from workbench.app.state import AppState
from workbench.datasets.images import encode_png
from workbench.evaluation.experiments.commands import format_command_line
from workbench.gui import dialogs
from workbench.gui.dialogs import Button
from workbench.gui.live.feature_view import FeatureView
from workbench.gui.live.log_lists import AppearanceList, AttendanceList, LogList, VisitorList
from workbench.gui.live.naming_panel import NamingPanel
from workbench.gui.live.source_bar import PlaybackBar, SourceBar
from workbench.gui.live.video_view import Banner, FaceBox, VideoView
from workbench.gui.page import Page, PageHost, PrimaryAction
from workbench.gui.widgets.controls import SegmentedControl, create_button
from workbench.gui.widgets.key_figures import KeyFigure
from workbench.gui.widgets.layout import (
    STRETCH,
    Card,
    create_column,
    create_panel,
    create_row,
    create_splitter,
)
from workbench.reporting.export import write_table
from workbench.reporting.report import Report
from workbench.utils.errors import WorkbenchError
from workbench.utils.files import atomic_write
from workbench.video.attendance import create_appearance_table
from workbench.video.cameras import RESOLUTIONS, Camera
from workbench.video.sources import VideoFile
from workbench.video.tracking import TrackedFace

_LOG_REFRESH_MILLISECONDS = 400
_MIN_VIEW_HEIGHT = 80
_VIEW_TITLES = ("Attendance", "Unknown", "Appearances", "Features")
_IDLE_BANNER = Banner(
    "The camera is off",
    "Press Start, or open a video or a stream.\nNo image is stored unless you name a face.",
)


class LivePage(Page):
    observed_events = ("recognizer_changed", "document_changed")
    panel_parts = ()

    def __init__(self, state: AppState, host: PageHost) -> None:
        super().__init__(state, host)
        self.controller = state.get_shared(LiveController)
        self.naming = state.get_shared(NamingController)
        self._shown_revision = -1
        self._log_timer = QTimer(self, interval=_LOG_REFRESH_MILLISECONDS)
        self._log_timer.timeout.connect(self._on_log_timer)

    def get_placeholder_text(self) -> str:
        return ""

    def build(self) -> QLayout:
        controller = self.controller
        self._source_bar = SourceBar(controller, self._draw_frame)
        self.video = VideoView()
        self.video.face_activated.connect(self._on_face_activated)
        self.video.playback_toggled.connect(controller.toggle_playback)
        self._playback_bar = PlaybackBar(controller, self.save_snapshot)
        self._naming_panel = NamingPanel(self.naming)
        self._feature_view = FeatureView(controller)
        self._views = QStackedWidget()
        self._views.setMinimumHeight(_MIN_VIEW_HEIGHT)  # Else the tallest view sets the window's.
        for list_class in (AttendanceList, VisitorList, AppearanceList):
            log_list = list_class(controller)
            log_list.entry_selected.connect(partial(self._naming_panel.select, focus=True))
            self._views.addWidget(log_list)
        self._views.addWidget(self._feature_view)
        selector = SegmentedControl("View", dict(enumerate(_VIEW_TITLES)), self._on_view_changed)
        self._export_button = create_button(
            "Export attendance…", self.export_attendance, "As a CSV table.", "mdi6.tray-arrow-down"
        )
        self._clear_button = create_button(
            "Clear", self._clear_log, "Forget all appearances and unknown faces."
        )
        buttons = create_row(self._export_button, STRETCH, self._clear_button)
        log_card = Card("", create_column(selector, self._views, buttons, grow=self._views))
        side = create_panel(create_column(log_card, self._naming_panel, grow=log_card))
        main = create_column(
            self._source_bar,
            self.video,
            self._playback_bar,
            grow=self.video,
            spacing=6,
        )
        splitter = create_splitter((create_panel(main), 2), (side, 1))
        splitter.setStretchFactor(0, 3)
        splitter.setStretchFactor(1, 1)
        controller.source_changed.connect(self._on_source_changed)
        controller.result_changed.connect(self._draw_frame)
        controller.names_changed.connect(self.invalidate)
        self.naming.changed.connect(self.invalidate)
        controller.refresh_cameras()
        return create_column(splitter)

    def redraw(self) -> None:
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
        rows = self.controller.get_attendance()
        present_count = sum(row.is_present for row in rows)
        return (
            KeyFigure("Present", f"{present_count:,}", f"of {len(rows):,}"),
            KeyFigure("Absent", f"{len(rows) - present_count:,}"),
            KeyFigure("Unknown", f"{len(self.controller.log.get_unknown_groups()):,}"),
        )

    def get_subtitle(self) -> str:
        group, recognizer = self.controller.group, self.controller.recognizer
        if group is None:
            return "The first face that you name begins a new group."
        path = self.state.model_path
        parts = (path.name if path else group.title, group.describe())
        return " · ".join((*parts, recognizer.recipe.describe()) if recognizer else parts)

    def get_report(self) -> Report:
        controller, recognizer = self.controller, self.controller.recognizer
        tables = [
            controller.create_attendance_table(),
            create_appearance_table(controller.log.get_appearances()),
        ]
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
        if not self.is_built:
            return True
        return self._naming_panel.confirm_discard() and self._confirm_attendance_loss()

    def shut_down(self, timeout: float) -> bool:
        is_released = self.controller.shut_down(timeout)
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
        stem = f"snapshot-{datetime.now():%Y%m%d-%H%M%S}"
        if path := dialogs.choose_output_path(self, "Save snapshot", stem, {"png": "PNG image"}):

            def write_snapshot() -> None:
                with atomic_write(path) as stream:
                    stream.write(encode_png(image))

            self.state.jobs.submit(
                f"snapshot {path}",
                write_snapshot,
                lambda _: self.state.post_status(f"Saved {path}."),
                scope=JobScope.WRITE,
            )

    def export_attendance(self) -> bool:
        """Ask for a path and write the attendance; return whether it was written."""
        stem = f"attendance-{datetime.now():%Y-%m-%d}"
        path = dialogs.choose_output_path(self, "Export attendance", stem, {"csv": "CSV table"})
        if path:
            table = self.controller.create_attendance_table()
            write_table(path, table)  # On this thread, because quitting depends on its success.
            self.controller.mark_exported(table)
            self.state.post_status(f"Saved {path}.")
        return path is not None

    def _confirm_attendance_loss(self) -> bool:
        if not self.controller.has_unexported_attendance:
            return True
        text = "The attendance has not been exported. Save it as a CSV table?"
        buttons = Button.Save | Button.Discard | Button.Cancel
        answer = dialogs.ask_question(self, "Save the attendance?", text, buttons)
        return self.export_attendance() if answer == Button.Save else answer == Button.Discard

    def _clear_log(self) -> None:
        if self._confirm_attendance_loss():
            if not self.naming.is_enrolling:
                self.naming.discard()
            self.controller.clear_log()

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

    def _on_view_changed(self, index: int) -> None:
        self._views.setCurrentIndex(index)
        self.redraw()

    def _on_log_timer(self) -> None:
        if self.isVisible() and self._shown_revision != self.controller.log.revision:
            self._draw_log()
            self.update_header()

    def _draw_log(self) -> None:
        self._shown_revision = self.controller.log.revision
        if isinstance(view := self._views.currentWidget(), LogList):
            view.redraw(self.naming.selection)
        self._naming_panel.redraw()
        self._export_button.setEnabled(self.controller.group is not None)
        self._clear_button.setEnabled(len(self.controller.log) > 0)

    def _create_face_box(self, face: TrackedFace, enrolling_id: int | None) -> FaceBox:
        appearance, selection = (
            self.controller.log.get_appearance(face.track_id),
            self.naming.selection,
        )
        name = self.controller.get_face_name(face)
        label = name or ("Unknown" if face.is_confirmed else "")
        if appearance and appearance.name is None:
            label = appearance.title
        if self.naming.stage is NamingStage.CAPTURING:
            is_selected = face.track_id == enrolling_id
        elif selection.group_id:
            is_selected = appearance is not None and appearance.group_id == selection.group_id
        else:
            is_selected = face.track_id == selection.track_id
        style = self.controller.get_person_style(name)
        return FaceBox(face.track_id, face.box, label, style, is_selected)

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
            faces = []
        else:
            progress = result.progress if self.naming.stage is NamingStage.CAPTURING else None
            banner = (
                Banner(progress.prompt, progress.hint, progress.fraction) if progress else Banner()
            )
            enrolling_id = progress.track_id if progress else None
            faces = [self._create_face_box(face, enrolling_id) for face in result.faces]
            self.video.show_frame(result.frame.image, faces, banner, self._get_badge())
        if self.isVisible():
            self._playback_bar.redraw()
        if self._feature_view.isVisible():
            self._feature_view.show_result(result, faces)
