"""Layout builders and containers."""

from collections.abc import Sequence

from PySide6.QtCore import QEvent, QPoint, QRect, QSize, Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QFrame,
    QLayout,
    QScrollArea,
    QSizePolicy,
    QSplitter,
    QWidget,
)

from workbench.gui.overrides import guard_override
from workbench.gui.widgets.controls import ElidedLabel, create_label

STRETCH = None
SPACING = 8

type Item = QWidget | QLayout | str | None


def _create_box(
    direction: QBoxLayout.Direction, items: tuple[Item, ...], grow: Item, spacing: int
) -> QBoxLayout:
    box = QBoxLayout(direction)
    box.setContentsMargins(0, 0, 0, 0)
    box.setSpacing(spacing)
    for item in items:
        if item is STRETCH:
            box.addStretch(1)
        elif isinstance(item, QLayout):
            box.addLayout(item, int(item is grow))
        elif item is not None:
            box.addWidget(create_label(item) if isinstance(item, str) else item, int(item is grow))
    return box


def create_row(*items: Item, grow: Item = None, spacing: int = SPACING) -> QBoxLayout:
    """Lay `items` out from left to right; the item `grow` takes the spare width."""
    return _create_box(QBoxLayout.Direction.LeftToRight, items, grow, spacing)


def create_column(*items: Item, grow: Item = None, spacing: int = SPACING) -> QBoxLayout:
    """Lay `items` out from top to bottom; the item `grow` takes the spare height."""
    return _create_box(QBoxLayout.Direction.TopToBottom, items, grow, spacing)


def create_panel(layout: QLayout, margin: int = 0) -> QWidget:
    widget = QWidget()
    layout.setContentsMargins(margin, margin, margin, margin)
    widget.setLayout(layout)
    return widget


def create_field(title: str, control: QWidget) -> QWidget:
    """Return `control` with its label, as one widget."""
    label = create_label(title, "muted")
    label.setBuddy(control)
    return create_panel(create_row(label, control, grow=control, spacing=6))


def create_splitter(*parts: tuple[QWidget, int], vertical: bool = False) -> QSplitter:
    """Return a splitter of (widget, relative size) pairs; size 0 keeps a widget at its minimum."""
    splitter = QSplitter(Qt.Orientation.Vertical if vertical else Qt.Orientation.Horizontal)
    splitter.setChildrenCollapsible(False)
    splitter.setHandleWidth(SPACING)
    for widget, _ in parts:
        splitter.addWidget(widget)
    splitter.setSizes([1000 * share for _, share in parts])
    return splitter


def create_scroll_area(layout: QLayout) -> QScrollArea:
    """Return a frameless area that scrolls `layout` vertically."""
    area = QScrollArea(widgetResizable=True)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    content = QWidget()
    content.setProperty("role", "content")
    content.setLayout(layout)
    area.setWidget(content)
    area.viewport().setAutoFillBackground(False)
    return area


class FlowPanel(QWidget):
    """Positions its children itself: a QLayout subclass in Python is slow and owns items badly."""

    _HORIZONTAL_GAP, _VERTICAL_GAP = 12, 6

    def __init__(self, widgets: list[QWidget]) -> None:
        super().__init__()
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.widgets = widgets
        for widget in widgets:
            widget.setParent(self)

    def _compute_geometries(self, width: int) -> dict[QWidget, QRect]:
        lines: list[dict[QWidget, QRect]] = [{}]
        left = 0
        for widget in self.widgets:
            if widget.isHidden() and widget.testAttribute(
                Qt.WidgetAttribute.WA_WState_ExplicitShowHide
            ):
                continue
            size = widget.sizeHint().expandedTo(widget.minimumSize())
            size = size.boundedTo(widget.maximumSize()).boundedTo(QSize(width, 10_000))
            if left and left + size.width() > width:
                lines.append({})
                left = 0
            lines[-1][widget] = QRect(QPoint(left, 0), size)
            left += size.width() + self._HORIZONTAL_GAP
        top = 0
        for line in lines:
            height = max((rect.height() for rect in line.values()), default=0)
            for rect in line.values():
                rect.moveTop(top + (height - rect.height()) // 2)
            top += height + self._VERTICAL_GAP
        return {widget: rect for line in lines for widget, rect in line.items()}

    def _arrange_widgets(self) -> None:
        geometries = self._compute_geometries(self.width())
        for widget, rect in geometries.items():
            widget.setGeometry(rect)
        self.setFixedHeight(max((rect.bottom() + 1 for rect in geometries.values()), default=0))

    def sizeHint(self) -> QSize:
        rects = self._compute_geometries(10_000).values()
        return QSize(
            max((rect.right() + 1 for rect in rects), default=0),
            max((rect.bottom() + 1 for rect in rects), default=0),
        )

    def minimumSizeHint(self) -> QSize:
        return QSize(120, 0)

    @guard_override
    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange_widgets()

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.LayoutRequest, QEvent.Type.Show):
            self._arrange_widgets()
        return super().event(event)


def create_flow(*items: QWidget | QLayout) -> QWidget:
    """Return a bar of controls that wraps when it is too narrow."""
    return FlowPanel([create_panel(item) if isinstance(item, QLayout) else item for item in items])


class Card(QFrame):
    """A bordered surface around `content`, with a heading unless `title` is empty."""

    def __init__(self, title: str, content: QLayout | QWidget) -> None:
        super().__init__()
        self.setProperty("role", "card")
        self._title = ElidedLabel(role="strong")
        layout = create_column(self._title, content, grow=content, spacing=6)
        layout.setContentsMargins(10, 8, 10, 10)
        self.setLayout(layout)
        self.set_title(title)

    def set_title(self, title: str) -> None:
        self._title.setText(title)
        self._title.setVisible(bool(title))


class Form(QWidget):
    """Labelled fields, one above the other or, with `is_horizontal`, in a line that wraps."""

    def __init__(self, is_horizontal: bool = False) -> None:
        super().__init__()
        self._flow = FlowPanel([]) if is_horizontal else None
        self._layout = create_column(self._flow) if self._flow else create_column(spacing=4)
        self._rows: dict[QWidget, QWidget] = {}
        self._shown_fields: list[QWidget] = []
        self.setLayout(self._layout)

    def add_row(self, title: str, field: QWidget) -> None:
        """Add a row, which stays hidden until `show_rows` lists its field."""
        label = ElidedLabel(title, "muted")
        if self._flow is None:
            label.setFixedWidth(self.fontMetrics().horizontalAdvance("N components") + 2)
        label.setToolTip(field.toolTip())
        self._rows[field] = create_panel(create_row(label, field, grow=field, spacing=6))
        self._rows[field].setParent(self._flow or self)

    def show_rows(self, fields: Sequence[QWidget]) -> None:
        """Show the rows of `fields` in that order, and hide the others."""
        if list(fields) == self._shown_fields:
            return
        self._shown_fields = list(fields)
        rows = [self._rows[field] for field in fields]
        if self._flow:
            self._flow.widgets = rows
        else:
            for row in rows:
                self._layout.removeWidget(row)
                self._layout.addWidget(row)
        for row in self._rows.values():
            row.setVisible(row in rows)
