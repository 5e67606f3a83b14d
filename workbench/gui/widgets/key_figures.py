"""The header of large numbers above a page."""

from collections.abc import Sequence
from dataclasses import dataclass

from PySide6.QtCore import QEvent, QRect, QSize, Qt
from PySide6.QtGui import QFontMetrics, QHelpEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QSizePolicy, QToolTip, QWidget

from workbench.gui import theme
from workbench.gui.overrides import guard_override
from workbench.gui.widgets.controls import format_tooltip

_GAP = 14


@dataclass(frozen=True)
class KeyFigure:
    """A `value` under its `label`, followed by `detail` in small type."""

    label: str
    value: str
    detail: str = ""
    tooltip: str = ""


class KeyFigureBar(QWidget):
    """Painted directly, so that a retrain on every slider step causes no layout pass."""

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Key figures")
        self.figures: tuple[KeyFigure, ...] = ()
        self._measure_fonts()
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)

    def _measure_fonts(self) -> None:
        self._value_font, self._caption_font = theme.get_font("figure"), theme.get_font("caption")
        self._value_metrics = QFontMetrics(self._value_font)
        self._caption_metrics = QFontMetrics(self._caption_font)
        self.setFixedHeight(self._value_metrics.height() + self._caption_metrics.height())

    def minimumSizeHint(self) -> QSize:
        return QSize(100, self.height())

    def set_figures(self, figures: Sequence[KeyFigure]) -> None:
        if tuple(figures) != self.figures:
            self.figures = tuple(figures)
            self.setAccessibleDescription(
                "; ".join(f"{each.label} {each.value} {each.detail}".strip() for each in figures)
            )
            self.update()

    def _measure_figure(self, figure: KeyFigure, with_detail: bool) -> int:
        width = self._value_metrics.horizontalAdvance(figure.value)
        if with_detail and figure.detail:
            width += 6 + self._caption_metrics.horizontalAdvance(figure.detail)
        return max(width, self._caption_metrics.horizontalAdvance(figure.label)) + 2

    def _compute_cells(self) -> list[tuple[KeyFigure, QRect, bool]]:
        """Return (figure, rectangle, shows detail). Details are dropped from the right to fit."""
        for detail_count in range(len(self.figures), -1, -1):
            cells, left = [], 0
            for index, figure in enumerate(self.figures):
                width = self._measure_figure(figure, index < detail_count)
                cells.append((figure, QRect(left, 0, width, self.height()), index < detail_count))
                left += width + 2 * _GAP
            if left - 2 * _GAP <= self.width():
                break
        return [cell for cell in cells if cell[1].right() <= self.width() or not cell[1].left()]

    @guard_override
    def paintEvent(self, event: QPaintEvent) -> None:
        baseline = self._caption_metrics.height() + self._value_metrics.ascent()
        with QPainter(self) as painter:
            for figure, rect, shows_detail in self._compute_cells():
                if rect.left():
                    divider = QRect(rect.left() - _GAP, 3, 1, self.height() - 6)
                    painter.fillRect(divider, theme.get_color("border"))
                painter.setFont(self._value_font)
                painter.setPen(theme.get_color("text"))
                painter.drawText(rect.left(), baseline, figure.value)
                painter.setFont(self._caption_font)
                painter.setPen(theme.get_color("muted"))
                painter.drawText(rect, Qt.AlignmentFlag.AlignTop, figure.label)
                if shows_detail:
                    left = rect.left() + self._value_metrics.horizontalAdvance(figure.value) + 6
                    painter.drawText(left, baseline, figure.detail)

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.FontChange:
            self._measure_fonts()
        elif isinstance(event, QHelpEvent):
            for figure, rect, _ in self._compute_cells():
                if rect.contains(event.pos()):
                    text = f"{figure.label}: {figure.value} {figure.detail}\n{figure.tooltip}"
                    QToolTip.showText(event.globalPos(), format_tooltip(text.strip()), self, rect)
            return True
        return super().event(event)
