"""An editor for each kind of declared setting."""

import math
from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QCheckBox, QLineEdit, QSlider, QWidget

from workbench.gui.overrides import guard_override
from workbench.gui.widgets.controls import (
    ComboBox,
    describe_widget,
    format_tooltip,
    handle_wheel_if_focused,
)
from workbench.gui.widgets.layout import create_row
from workbench.methods.parameters import Parameter, format_value

_SLIDER_STEPS = 100

# Receives a function that returns the new value, or raises `WorkbenchError` if it is invalid.
type OnEdit = Callable[[Callable[[], Any]], None]


def format_setting_tooltip(setting: Parameter) -> str:
    return f"{setting.help}\nFlag: --{setting.name.replace('_', '-')}"


class FlagEditor(QCheckBox):
    def __init__(self, setting: Parameter, on_edit: OnEdit) -> None:
        super().__init__()
        describe_widget(self, setting.label, format_setting_tooltip(setting))
        self.clicked.connect(lambda: on_edit(self.isChecked))

    def set_value(self, value: bool) -> None:
        self.setChecked(value)


class TextEditor(QLineEdit):
    """A box that takes a value as it is written in a flag. Empty text restores the default."""

    def __init__(self, setting: Parameter, on_edit: OnEdit, name: str) -> None:
        super().__init__()
        self.setting, self._on_edit = setting, on_edit
        allows_auto = setting.default is None or setting.nullable
        hint = f"\nValues: {setting.describe_values()}{', or auto' * allows_auto}."
        describe_widget(self, name, format_setting_tooltip(setting) + hint)
        self.editingFinished.connect(self._on_editing_finished)

    def _on_editing_finished(self) -> None:
        if self.isModified():
            self.setModified(False)
            text = self.text().strip() or format_value(self.setting.default)
            text = text if self.setting.kind is str else text.lower()
            self._on_edit(lambda: self.setting.parse_value(text))

    def set_value(self, value: Any) -> None:
        text = f"{value:g}" if isinstance(value, float) else format_value(value)
        if text != self.text() and not self.isModified():
            self.setText(text)
            self.setCursorPosition(0)


class _Slider(QSlider):
    @guard_override
    def wheelEvent(self, event: QWheelEvent) -> None:
        handle_wheel_if_focused(self, event, super().wheelEvent)


class NumberEditor(QWidget):
    """A slider over the usual range, beside a box that takes any valid value."""

    def __init__(self, setting: Parameter, on_edit: OnEdit) -> None:
        super().__init__()
        self._setting, self._on_edit = setting, on_edit
        self._low, self._high = setting.slider or setting.limits
        self._is_sliding = False
        self._is_logarithmic = setting.kind is float and self._low > 0
        self.slider = describe_widget(_Slider(Qt.Orientation.Horizontal), setting.label)
        if setting.kind is int:
            # One step past the end stands for "auto".
            self.slider.setRange(int(self._low), int(self._high) + (setting.default is None))
        else:
            self.slider.setRange(0, _SLIDER_STEPS)
        self.slider.valueChanged.connect(self._on_slider_moved)
        self.box = TextEditor(setting, on_edit, f"{setting.label} value")
        self.box.setAlignment(Qt.AlignmentFlag.AlignRight)
        self.box.setFixedWidth(self.fontMetrics().horizontalAdvance("0.0001") + 22)
        self.setToolTip(format_tooltip(format_setting_tooltip(setting)))
        self.setLayout(create_row(self.slider, self.box, grow=self.slider, spacing=6))

    def _on_slider_moved(self, position: int) -> None:
        fraction, value = position / _SLIDER_STEPS, None
        if self._is_logarithmic:
            value = float(f"{self._low * (self._high / self._low) ** fraction:.2g}")
        elif self._setting.kind is float:
            value = round(self._low + fraction * (self._high - self._low), 6)
        elif position <= self._high:
            value = position
        self._is_sliding = True
        self._on_edit(lambda: value)
        self._is_sliding = False

    def _get_position(self, value: float | None) -> int:
        if value is None:
            return self.slider.maximum() if self._setting.kind is int else _SLIDER_STEPS // 2
        value = min(max(value, self._low), self._high)
        if self._is_logarithmic:
            return round(_SLIDER_STEPS * math.log(value / self._low, self._high / self._low))
        if self._setting.kind is float:
            return round(_SLIDER_STEPS * (value - self._low) / (self._high - self._low))
        return int(value)

    def set_value(self, value: float | None) -> None:
        self.box.set_value(value)
        if not self._is_sliding:  # Rounding would pull the handle back from a small step.
            with QSignalBlocker(self.slider):
                self.slider.setValue(self._get_position(value))


type Editor = ComboBox | FlagEditor | NumberEditor | TextEditor


def create_editor(setting: Parameter, on_edit: OnEdit) -> Editor:
    if setting.choices:
        tooltip = format_setting_tooltip(setting)
        box = ComboBox(setting.label, setting.choices, lambda key: on_edit(lambda: key), tooltip)
        return box.make_shrinkable()
    if setting.kind is str:
        return TextEditor(setting, on_edit, setting.label)
    return (FlagEditor if setting.kind is bool else NumberEditor)(setting, on_edit)
