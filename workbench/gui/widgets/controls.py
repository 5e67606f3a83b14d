"""Labels, buttons and inputs. Inputs report user changes only, so `set_value` never calls back."""

import html
import unicodedata
from collections.abc import Callable, Mapping
from typing import Any

from PySide6.QtCore import QSignalBlocker, QSize, Qt
from PySide6.QtGui import QKeyEvent, QPainter, QPaintEvent, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import (
    QButtonGroup,
    QCheckBox,
    QComboBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QPushButton,
    QSizePolicy,
    QSpinBox,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionComboBox,
    QStylePainter,
    QToolButton,
    QWidget,
)

from workbench.gui import theme
from workbench.gui.overrides import guard_override

_COMBO_BOX_MARGINS = 28  # The padding and the arrow.


def format_tooltip(text: str) -> str:
    """Escape `text`: tooltips parse HTML, and wrap only if they contain some."""
    return text and f"<qt>{html.escape(text).replace('\n', '<br>')}</qt>"


def escape_mnemonics(text: str) -> str:
    """Keep an ampersand in user text visible in a button, tab or menu."""
    return text.replace("&", "&&")


def handle_wheel_if_focused(
    widget: QWidget, event: QWheelEvent, handler: Callable[[QWheelEvent], None]
) -> None:
    """Scrolling a panel must not change the settings that pass under the pointer."""
    if widget.hasFocus():
        handler(event)
    else:
        event.ignore()


def describe_widget[W: QWidget](widget: W, name: str, tooltip: str = "") -> W:
    """Set the accessible name and the tooltip of `widget`, and return it."""
    widget.setAccessibleName(name)
    widget.setToolTip(format_tooltip(tooltip))
    return widget


def _configure_label(label: QLabel, text: str, role: str) -> None:
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setProperty("role", role)
    label.setFont(theme.get_font(role))
    label.setText(text)


def create_label(text: str = "", role: str = "body", wrap: bool = False) -> QLabel:
    """Return a plain-text label in a role of the type scale."""
    label = QLabel(wordWrap=wrap)
    _configure_label(label, text, role)
    if wrap:  # A long word must not widen the window.
        label.setMinimumWidth(1)
        policy = label.sizePolicy()
        policy.setHorizontalPolicy(QSizePolicy.Policy.Expanding)
        label.setSizePolicy(policy)
    return label


class ElidedLabel(QLabel):
    """One line, or up to two, elided to fit, with the whole text in its tooltip."""

    def __init__(
        self, text: str = "", role: str = "body", allows_second_line: bool = False
    ) -> None:
        super().__init__()
        self._allows_second_line = allows_second_line
        _configure_label(self, text, role)

    def setText(self, text: str) -> None:
        if text != self.text():
            super().setText(text)
            self.setToolTip(format_tooltip(text))
            self._update_height()

    def _split_lines(self) -> list[str]:
        text, width, metrics = self.text(), self.contentsRect().width() + 1, self.fontMetrics()
        first_line = metrics.elidedText(text, Qt.TextElideMode.ElideRight, width)
        if first_line == text or not self._allows_second_line or " " not in first_line:
            return [first_line]
        first_line = first_line.rpartition(" ")[0]
        remainder = text[len(first_line) + 1 :]
        return [first_line, metrics.elidedText(remainder, Qt.TextElideMode.ElideRight, width)]

    def _update_height(self) -> None:
        if self._allows_second_line:
            self.setFixedHeight(len(self._split_lines()) * self.fontMetrics().lineSpacing() + 1)

    @guard_override
    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_height()

    def minimumSizeHint(self) -> QSize:
        return QSize(1, self.fontMetrics().height())

    @guard_override
    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.drawText(self.contentsRect(), self.alignment(), "\n".join(self._split_lines()))


def create_button(
    text: str,
    on_click: Callable[[], object],
    tooltip: str = "",
    icon: str = "",
    primary: bool = False,
) -> QPushButton:
    button = QPushButton(text)
    button.setProperty("primary", primary)
    button.setIconSize(QSize(19, 16))
    if icon:
        button.setIcon(theme.get_icon(icon, "on_primary" if primary else "text"))
    button.clicked.connect(lambda: on_click())
    button.setToolTip(format_tooltip(tooltip))
    return button


def create_link_button(text: str, on_click: Callable[[], object], tooltip: str = "") -> QPushButton:
    """Return a borderless button for a minor action."""
    button = create_button(text, on_click, tooltip)
    button.setProperty("role", "link")
    return button


def create_tool_button(
    icon: str, name: str, on_click: Callable[[], object], tooltip: str = "", checkable: bool = False
) -> QToolButton:
    button = describe_widget(QToolButton(), name, tooltip or name)
    button.setIcon(theme.get_icon(icon))
    button.setIconSize(QSize(18, 18))
    button.setCheckable(checkable)
    button.clicked.connect(lambda: on_click())
    return button


def create_icon_view(icon: str, role: str) -> QToolButton:
    """Return a button that takes no input: unlike a label's pixmap, its icon follows the theme."""
    view = describe_widget(QToolButton(), "Icon")
    view.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    view.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
    view.setIcon(theme.get_icon(icon, role))
    return view


def create_checkbox(
    text: str, on_toggle: Callable[[bool], object], checked: bool = False, tooltip: str = ""
) -> QCheckBox:
    checkbox = describe_widget(QCheckBox(text), text, tooltip)
    checkbox.setChecked(checked)
    checkbox.clicked.connect(lambda: on_toggle(checkbox.isChecked()))
    return checkbox


class ComboBox(QComboBox):
    """A choice among `options`, which maps values to titles."""

    def __init__(
        self,
        name: str,
        options: Mapping[Any, str],
        on_change: Callable[[Any], object],
        tooltip: str = "",
    ) -> None:
        super().__init__()
        describe_widget(self, name, tooltip)
        self.setItemDelegate(QStyledItemDelegate(self))  # The default ignores the style sheet.
        self.setMaxVisibleItems(16)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setSizeAdjustPolicy(self.SizeAdjustPolicy.AdjustToContents)
        self._options: dict[Any, str] = {}
        self.set_options(options)
        self.activated.connect(lambda _: on_change(self.value))

    def set_options(self, options: Mapping[Any, str]) -> bool:
        """Replace the options, keeping the value if possible. Return whether they differed."""
        if list(options.items()) == list(self._options.items()):
            return False
        value, self._options = self.value, dict(options)
        self.clear()
        self.addItems(list(options.values()))
        if value in options:
            self.set_value(value)
        return True

    @property
    def value(self) -> Any:
        return list(self._options)[self.currentIndex()] if self.currentIndex() >= 0 else None

    def set_value(self, value: Any) -> None:
        self.setCurrentIndex(list(self._options).index(value) if value in self._options else -1)

    def make_shrinkable(self) -> ComboBox:
        """Let the box be narrower than its longest option."""
        self.setSizeAdjustPolicy(self.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(8)
        return self

    @guard_override
    def paintEvent(self, event: QPaintEvent) -> None:
        """Elide the current text, which Qt would clip."""
        option: Any = QStyleOptionComboBox()
        self.initStyleOption(option)
        option.currentText = self.fontMetrics().elidedText(
            self.currentText() or self.placeholderText(),
            Qt.TextElideMode.ElideRight,
            self.width() - _COMBO_BOX_MARGINS,
        )
        painter = QStylePainter(self)
        with painter:
            painter.drawComplexControl(QStyle.ComplexControl.CC_ComboBox, option)
            painter.drawControl(QStyle.ControlElement.CE_ComboBoxLabel, option)

    @guard_override
    def showPopup(self) -> None:
        self.view().setMinimumWidth(min(520, self.view().sizeHintForColumn(0) + 24))
        super().showPopup()

    @guard_override
    def wheelEvent(self, event: QWheelEvent) -> None:
        handle_wheel_if_focused(self, event, super().wheelEvent)


class SegmentedControl(QFrame):
    """A row of mutually exclusive buttons, for two to five short `options`."""

    def __init__(
        self, name: str, options: Mapping[Any, str], on_change: Callable[[Any], object]
    ) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setProperty("role", "segments")
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self._values = list(options)
        self._group = QButtonGroup(self)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(2, 2, 2, 2)
        layout.setSpacing(0)
        for index, title in enumerate(options.values()):
            button = QPushButton(escape_mnemonics(title))
            button.setProperty("role", "segment")
            button.setCheckable(True)
            button.setChecked(index == 0)
            self._group.addButton(button, index)
            layout.addWidget(button)
        # Toggled rather than clicked, so that the arrow keys report too.
        self._group.idToggled.connect(lambda _, checked: checked and on_change(self.value))

    @property
    def value(self) -> Any:
        return self._values[self._group.checkedId()]

    def set_value(self, value: Any) -> None:
        with QSignalBlocker(self._group):
            self._group.button(self._values.index(value)).setChecked(True)


class SpinBox(QSpinBox):
    def __init__(
        self,
        name: str,
        minimum: int,
        maximum: int,
        on_change: Callable[[int], object],
        tooltip: str = "",
    ) -> None:
        super().__init__()
        describe_widget(self, name, tooltip)
        self.setRange(minimum, maximum)
        self.setKeyboardTracking(False)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.valueChanged.connect(lambda value: on_change(value))

    def set_value(self, value: int, maximum: int | None = None) -> None:
        with QSignalBlocker(self):
            self.setMaximum(maximum or self.maximum())
            if value != self.value():
                self.setValue(value)

    @guard_override
    def wheelEvent(self, event: QWheelEvent) -> None:
        handle_wheel_if_focused(self, event, super().wheelEvent)


def fold_search_text(text: str) -> str:
    """Drop case and accents, and read underscores as spaces: "zoe s" finds "Zoë_Smith"."""
    letters = unicodedata.normalize("NFKD", text.casefold().replace("_", " "))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


class SearchBox(QLineEdit):
    def __init__(
        self, name: str, on_change: Callable[[str], object], placeholder: str = "Search"
    ) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setPlaceholderText(placeholder)
        self.setClearButtonEnabled(True)
        self.addAction(theme.get_icon("mdi6.magnify", "muted"), self.ActionPosition.LeadingPosition)
        self.textChanged.connect(lambda text: on_change(text))

    @guard_override
    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape and self.text():
            self.clear()
        else:
            super().keyPressEvent(event)
