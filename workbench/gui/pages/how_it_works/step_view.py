"""One step of a lesson, laid out as a slide."""

import threading
from functools import lru_cache
from itertools import zip_longest

import cv2
import numpy as np
from PySide6.QtCore import QSignalBlocker, Qt, QTimer
from PySide6.QtGui import QHideEvent
from PySide6.QtWidgets import QSlider, QWidget
lazy from matplotlib import font_manager, mathtext

from workbench.explanation.steps import Step, StepResult
from workbench.gui import theme
from workbench.gui.overrides import guard_override
from workbench.gui.plots.figure_view import FigureView
from workbench.gui.widgets.controls import ElidedLabel, create_button, create_label, describe_widget
from workbench.gui.widgets.images import ImageView
from workbench.gui.widgets.layout import Card, create_column, create_panel, create_row
from workbench.utils.arrays import Array

_FRAME_INTERVAL_MS = 220
_EM_PIXELS, _EQUATION_HEIGHT = 64, 166  # One height gives all equations one font size.
_parser_lock = threading.Lock()  # All mathtext parsers share one grammar object.


@lru_cache(maxsize=64)
def render_equation(equation: str) -> Array:
    """Return the uint8 opacity of `equation`. The first call is slow, so make it in a job."""
    font = font_manager.FontProperties(size=_EM_PIXELS, math_fontfamily="cm")
    with _parser_lock:
        opacity = np.array(mathtext.MathTextParser("agg").parse(f"${equation}$", 72, font).image)
    return np.pad(opacity, [(max(_EQUATION_HEIGHT - len(opacity), 0) // 2,), (0,)])


class StepView(QWidget):
    """The sentence and the equation above the figures; an animated step gets a slider."""

    def __init__(self) -> None:
        super().__init__()
        self.result: StepResult | None = None
        self._text = describe_widget(create_label(role="slide", wrap=True), "Step text")
        self._observation = describe_widget(create_label(role="muted", wrap=True), "Observation")
        self._reference = ElidedLabel(role="caption")
        self._reference.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._equation = ImageView("Equation", None)
        header = create_row(spacing=20)
        header.addWidget(self._text, 4)
        header.addWidget(Card("", create_column(self._equation, self._reference, spacing=0)), 3)
        self.figure_views = [FigureView(f"Figure {number}") for number in (1, 2, 3)]
        figures = create_panel(create_row(*self.figure_views))

        self._timer = QTimer(self, interval=_FRAME_INTERVAL_MS)
        self._timer.timeout.connect(self._advance_frame)
        self._play_button = create_button("Play", self._toggle_playback, "Replay the iterations.")
        self._slider = describe_widget(QSlider(Qt.Orientation.Horizontal), "Iteration")
        self._slider.valueChanged.connect(self._show_frame)
        self._frame_label = create_label(role="muted")
        self._player = create_panel(
            create_row(self._play_button, self._slider, self._frame_label, grow=self._slider)
        )
        rows = header, figures, self._player, self._observation
        self.setLayout(create_column(*rows, grow=figures))

    def show_step(self, step: Step, result: StepResult | None, status: str) -> None:
        """Show `result` at its last frame. A `status` replaces its observation."""
        self._text.setText(step.text)
        self._reference.setText(step.reference)
        self._observation.setText(result.observation if result and not status else status)
        self._equation.setAccessibleDescription(step.equation)
        self._equation.setFixedHeight(round(3.4 * self.fontMetrics().height()))
        opacity = render_equation(step.equation) if result else np.zeros((1, 1), np.uint8)
        # Qt's own scaling drops thin strokes, such as a minus sign.
        scale = self._equation.height() * self.devicePixelRatioF() / len(opacity)
        opacity = cv2.resize(opacity, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        color = np.array(theme.get_color("text").getRgb(), np.uint8)[:3]
        self._equation.set_pixels(np.dstack([np.tile(color, (*opacity.shape, 1)), opacity]))
        if result is None or result is not self.result:
            self.result = result
            self._set_playing(False)
            frame_count = len(result.frames) if result else 0
            self._player.setVisible(frame_count > 0)
            with QSignalBlocker(self._slider):
                self._slider.setRange(0, max(frame_count - 1, 0))
                self._slider.setValue(self._slider.maximum())
            self._show_frame()

    def _show_frame(self) -> None:
        label, figures = "", self.result.figures if self.result else ()
        if self.result and self.result.frames:
            label, figures = self.result.frames[self._slider.value()]
        self._frame_label.setText(label)
        for view, figure in zip_longest(self.figure_views, figures):
            view.show_figure(figure)
            view.setVisible(figure is not None)

    def _set_playing(self, is_playing: bool) -> None:
        (self._timer.start if is_playing else self._timer.stop)()
        self._play_button.setText("Pause" if is_playing else "Play")
        self._play_button.setIcon(theme.get_icon("mdi6.pause" if is_playing else "mdi6.play"))

    def _toggle_playback(self) -> None:
        if not self._timer.isActive() and self._slider.value() == self._slider.maximum():
            self._slider.setValue(0)
        self._set_playing(not self._timer.isActive())

    def _advance_frame(self) -> None:
        if not any(view.is_rendering for view in self.figure_views):
            self._slider.setValue(self._slider.value() + 1)
            self._set_playing(self._slider.value() < self._slider.maximum())

    @guard_override
    def hideEvent(self, event: QHideEvent) -> None:
        self._set_playing(False)
