"""One step of an explanation, laid out as a slide."""

from PySide6.QtCore import QSignalBlocker, Qt, QTimer
from PySide6.QtGui import QFont, QHideEvent, QResizeEvent
from PySide6.QtWidgets import QSizePolicy, QSlider, QWidget

from workbench.explanation.steps import Step
from workbench.gui import theme
from workbench.gui.overrides import guard_override
from workbench.gui.pages.how_it_works.equation_view import EquationView
from workbench.gui.plots.figure_view import FigureView
from workbench.gui.widgets.controls import ElidedLabel, create_button, create_label, describe_widget
from workbench.gui.widgets.layout import Card, create_column, create_panel, create_row
from workbench.reporting.report import Figure, Panels

_FRAME_INTERVAL_MS = 220
_REFERENCE_SIZE = (1240, 520)  # In a larger view, the text grows, for projection.


class FigureSlot(QWidget):
    """A title above any figure."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.figure: Figure | None = None
        self._title = ElidedLabel(role="strong")
        self._title.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._view = FigureView(name, shows_title=False)
        self.image_grid = self._view.image_grid
        self.setLayout(create_column(self._title, self._view, grow=self._view, spacing=2))
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Expanding)

    def show_figure(self, figure: Figure | None) -> None:
        self.figure = figure
        self.setVisible(figure is not None)
        self._title.setText(figure.title if figure else "")
        self._title.setVisible(not isinstance(figure, Panels))
        self._view.show_figure(figure)


class StepView(QWidget):
    """The sentence and the equation above the figures; animated steps get a slider."""

    def __init__(self) -> None:
        super().__init__()
        self.step: Step | None = None
        self._text = describe_widget(create_label(wrap=True), "Step text")
        self._observation = describe_widget(create_label(role="muted", wrap=True), "Observation")
        self._reference = ElidedLabel(role="caption")
        self._reference.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._equation = EquationView()
        card = Card(
            "", create_column(self._equation, self._reference, grow=self._equation, spacing=0)
        )
        header = create_row(self._text, card, spacing=20)
        header.setStretch(0, 3)
        header.setStretch(1, 2)
        self.slots = [FigureSlot("Figure"), FigureSlot("Second figure")]
        figures = create_row(*self.slots, spacing=16)
        for index in range(len(self.slots)):
            figures.setStretch(index, 1)

        self._timer = QTimer(self, interval=_FRAME_INTERVAL_MS)
        self._timer.timeout.connect(self._advance_frame)
        self._play_button = create_button(
            "Play", self._toggle_playback, "Replay the iterations.", "mdi6.play"
        )
        self._slider = describe_widget(QSlider(Qt.Orientation.Horizontal), "Iteration")
        self._slider.valueChanged.connect(self._show_frame)
        self._frame_label = create_label(role="muted")
        self._frame_label.setMinimumWidth(
            self.fontMetrics().horizontalAdvance("Iteration 400 of 400")
        )
        self._player = create_panel(
            create_row(self._play_button, self._slider, self._frame_label, grow=self._slider)
        )
        self.setLayout(
            create_column(header, figures, self._player, self._observation, grow=figures)
        )

    def show_step(self, step: Step) -> None:
        """Show `step` at its last frame."""
        if step is self.step:
            return
        self.step = step
        self._set_playing(False)
        self._text.setText(step.text)
        self._observation.setText(step.observation)
        self._reference.setText(step.reference)
        self._equation.set_equation(step.equation)
        self._player.setVisible(len(step.frames) > 1)
        with QSignalBlocker(self._slider):
            self._slider.setRange(0, len(step.frames) - 1)
            self._slider.setValue(self._slider.maximum())
        self._show_frame()

    def _show_frame(self) -> None:
        assert self.step is not None
        frame = self.step.frames[self._slider.value()]
        self._frame_label.setText(frame.label)
        for slot, figure in zip(self.slots, [*frame.figures, None], strict=False):
            slot.show_figure(figure)

    def _set_playing(self, is_playing: bool) -> None:
        (self._timer.start if is_playing else self._timer.stop)()
        self._play_button.setText("Pause" if is_playing else "Play")
        self._play_button.setIcon(theme.get_icon("mdi6.pause" if is_playing else "mdi6.play"))

    def _toggle_playback(self) -> None:
        if not self._timer.isActive() and self._slider.value() == self._slider.maximum():
            self._slider.setValue(0)
        self._set_playing(not self._timer.isActive())

    def _advance_frame(self) -> None:
        self._slider.setValue(self._slider.value() + 1)
        if self._slider.value() == self._slider.maximum():
            self._set_playing(False)

    @guard_override
    def hideEvent(self, event: QHideEvent) -> None:
        self._set_playing(False)

    @guard_override
    def resizeEvent(self, event: QResizeEvent) -> None:
        ratio = min(self.width() / _REFERENCE_SIZE[0], self.height() / _REFERENCE_SIZE[1])
        scale = round(min(max(ratio, 1), 1.6), 1)
        for label, factor in ((self._text, 1.25), (self._observation, 1.0)):
            font = QFont(theme.get_font("body"))
            font.setPointSizeF(font.pointSizeF() * factor * scale)
            label.setFont(font)
        self._equation.setFixedHeight(round(58 * scale))
