"""The choice of source, and the playback controls under the video."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QSlider, QStyle, QWidget

from workbench.app.live import LiveController
from workbench.gui import dialogs, theme
from workbench.gui.live.form_dialogs import ask_stream_url
from workbench.gui.overrides import guard_override
from workbench.gui.settings import get_flag_setting, get_settings, get_text_setting
from workbench.gui.widgets.controls import (
    ComboBox,
    ElidedLabel,
    create_button,
    create_checkbox,
    create_label,
    create_tool_button,
    describe_widget,
)
from workbench.gui.widgets.layout import create_column, create_flow, create_row
from workbench.video.appearances import format_clock
from workbench.video.cameras import RESOLUTIONS, Camera
from workbench.video.sources import VIDEO_SUFFIXES, FrameSource, NetworkStream, VideoFile

_RESOLUTION_TITLES = {size: f"{size[0]}×{size[1]}" for size in RESOLUTIONS}
_SLIDER_STEPS_PER_SECOND = 100


def choose_video(parent: QWidget, title: str) -> Path | None:
    name_filter = dialogs.format_name_filter("Videos", VIDEO_SUFFIXES)
    return next(iter(dialogs.choose_files(parent, title, name_filter)), None)


class SourceBar(QWidget):
    """The camera, its resolution and the mirror setting persist. A stream's URL never does."""

    def __init__(self, controller: LiveController, on_mirror_toggled: Callable[[], object]) -> None:
        super().__init__()
        self._controller, self._on_mirror_toggled = controller, on_mirror_toggled
        self._opened_sources: dict[bool, FrameSource] = {}  # The last stream and the last file.
        self._source_box = ComboBox("Source", {}, self._on_choice_changed).make_shrinkable()
        self._source_box.setPlaceholderText("No camera found")
        self._source_box.setMinimumContentsLength(16)
        self._resolution_box = ComboBox(
            "Resolution",
            _RESOLUTION_TITLES,
            self._on_choice_changed,
            "A higher resolution finds faces that are further away.",
        )
        sizes = {title: size for size, title in _RESOLUTION_TITLES.items()}
        self._resolution_box.set_value(
            sizes.get(get_text_setting("live/resolution"), RESOLUTIONS[0])
        )
        self._mirror_box = create_checkbox(
            "Mirror",
            self._on_mirror_box_toggled,
            get_flag_setting("live/mirror", True),
            "Flips the preview only: snapshots and samples are never mirrored.",
        )
        refresh_button = create_tool_button(
            "mdi6.refresh", "Refresh cameras", controller.refresh_cameras
        )
        flow = create_flow(
            create_row(self._source_box, refresh_button, spacing=2),
            self._resolution_box,
            self._mirror_box,
            create_button("Open video…", self.open_video, icon="mdi6.filmstrip"),
            create_button("Open stream…", self.open_stream, "An RTSP or HTTP camera.", "mdi6.cctv"),
        )
        self.setLayout(create_column(flow))
        controller.source_changed.connect(self._redraw)
        self._redraw()

    @property
    def selected_source(self) -> FrameSource | None:
        source: FrameSource | None = self._source_box.value
        if isinstance(source, Camera):
            return replace(source, resolution=self._resolution_box.value)
        return source

    @property
    def is_mirrored(self) -> bool:
        return isinstance(self._controller.source, Camera) and self._mirror_box.isChecked()

    def open_video(self) -> None:
        if path := choose_video(self, "Open a video"):
            self._controller.start(VideoFile(path))

    def open_stream(self) -> None:
        if url := ask_stream_url(self):
            self._controller.start(NetworkStream(url))

    def _on_choice_changed(self, _: object) -> None:
        source, settings = self.selected_source, get_settings()
        settings.setValue("live/resolution", _RESOLUTION_TITLES[self._resolution_box.value])
        if isinstance(source, Camera):
            settings.setValue("live/camera", source.name)
        if source and self._controller.source not in (None, source):
            self._controller.start(source)
        self._redraw()

    def _on_mirror_box_toggled(self, is_checked: bool) -> None:
        get_settings().setValue("live/mirror", is_checked)
        self._on_mirror_toggled()

    def _redraw(self) -> None:
        source, cameras = self._controller.source, self._controller.cameras
        if isinstance(source, Camera):
            source = replace(source, resolution=RESOLUTIONS[0])
        elif source:
            self._opened_sources[source.is_live] = source
        sources = [*cameras, *self._opened_sources.values(), *filter(None, [source])]
        previous = self._source_box.value
        preferred = [each for each in cameras if each.name == get_text_setting("live/camera")]
        self._source_box.set_options({each: each.name for each in sources})
        candidates = (source, previous, *preferred, *sources)
        self._source_box.set_value(next((each for each in candidates if each in sources), None))
        is_camera = isinstance(self._source_box.value, Camera)
        self._resolution_box.setEnabled(is_camera)
        self._mirror_box.setEnabled(is_camera)


class PlaybackBar(QWidget):
    def __init__(self, controller: LiveController, on_snapshot: Callable[[], object]) -> None:
        super().__init__()
        self._controller = controller
        self._play_button = create_tool_button("mdi6.pause", "Pause", controller.toggle_playback)
        self._slider = describe_widget(_SeekSlider(Qt.Orientation.Horizontal), "Position")
        self._slider.setSingleStep(_SLIDER_STEPS_PER_SECOND // 2)
        self._slider.setPageStep(5 * _SLIDER_STEPS_PER_SECOND)
        self._slider.valueChanged.connect(self._on_slider_moved)
        self._source_label = ElidedLabel(role="muted")
        self._time_label = describe_widget(create_label(role="muted"), "Time")
        self._snapshot_button = create_tool_button(
            "mdi6.camera-outline", "Snapshot", on_snapshot, "Save this frame as an image."
        )
        layout = create_row(
            self._play_button,
            self._slider,
            self._source_label,
            self._time_label,
            self._snapshot_button,
            grow=self._slider,
        )
        layout.setStretchFactor(self._source_label, 1)
        self.setLayout(layout)
        controller.source_changed.connect(self._on_source_changed)
        self._on_source_changed()

    def _on_slider_moved(self, value: int) -> None:
        self._controller.seek(value / _SLIDER_STEPS_PER_SECOND)

    def _on_source_changed(self) -> None:
        controller, source = self._controller, self._controller.source
        icon, name = "mdi6.pause", "Pause"
        if controller.has_ended:
            icon, name = "mdi6.replay", "Replay"
        elif controller.is_paused or source is None:
            icon, name = "mdi6.play", "Play"
        self._play_button.setIcon(theme.get_icon(icon))
        describe_widget(self._play_button, name, f"{name} (Space, on the video)")
        self._play_button.setEnabled(source is not None)
        is_video = source is not None and not source.is_live
        self._slider.setVisible(is_video)
        self._source_label.setVisible(not is_video)
        self.redraw()

    def redraw(self) -> None:
        controller, source = self._controller, self._controller.source
        frame = controller.result.frame if controller.result else None
        self._snapshot_button.setEnabled(frame is not None)
        if source is None or frame is None:
            self._source_label.setText("")
            self._time_label.clear()
        elif source.is_live:
            height, width = frame.image.shape[:2]
            self._source_label.setText(f"{source.name}, {width}×{height}")
        else:
            duration = max(controller.duration, frame.time)
            position = duration if controller.has_ended else frame.time
            self._time_label.setText(f"{format_clock(position)} / {format_clock(duration)}")
            if not self._slider.isSliderDown():
                with QSignalBlocker(self._slider):
                    self._slider.setMaximum(round(duration * _SLIDER_STEPS_PER_SECOND))
                    self._slider.setValue(round(position * _SLIDER_STEPS_PER_SECOND))


class _SeekSlider(QSlider):
    """A click jumps to the pointer, where Qt's slider would move by one page."""

    @guard_override
    def mousePressEvent(self, event: QMouseEvent) -> None:
        position = round(event.position().x())
        self.setValue(QStyle.sliderValueFromPosition(0, self.maximum(), position, self.width()))
        super().mousePressEvent(event)
