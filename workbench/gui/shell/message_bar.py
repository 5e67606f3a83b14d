"""Messages above the page, which interrupt nothing."""

from collections.abc import Collection
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QWidget

from workbench.app.state import Notice
from workbench.gui.widgets.controls import (
    create_button,
    create_icon_view,
    create_label,
    create_tool_button,
    describe_widget,
    format_tooltip,
)
from workbench.gui.widgets.layout import create_column, create_row
from workbench.utils.text import truncate_text

_MAX_MESSAGES = 3
_MAX_CHARACTERS = 600
_ERROR_KEY = ""


class MessageBar(QWidget):
    """The latest error and a few notices. A notice's key is its text."""

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Messages")
        self.model_texts: set[str] = set()
        self._messages: dict[str, tuple[Notice, QFrame]] = {}
        self._layout = create_column(spacing=4)
        self.setLayout(self._layout)
        self.hide()

    @property
    def text(self) -> str:
        return "\n".join(notice.text for notice, _ in self._messages.values())

    def show_notice(self, notice: Notice, is_error: bool = False) -> None:
        self.dismiss(key := _ERROR_KEY if is_error else notice.text)
        if len(self._messages) == _MAX_MESSAGES:  # One without a button goes first.
            self.dismiss(min(self._messages, key=lambda each: bool(self._messages[each][0].action)))
        icon = ("alert-circle", "error") if is_error else ("information-outline", "accent")
        icon_view = describe_widget(create_icon_view(*icon), "Error" if is_error else "Notice")
        label = create_label(truncate_text(notice.text, _MAX_CHARACTERS), wrap=True)
        label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        if len(notice.text) > _MAX_CHARACTERS:
            label.setToolTip(format_tooltip(truncate_text(notice.text, 4000)))
        layout = create_row(icon_view, label, grow=label, spacing=4)
        if notice.action:
            layout.addWidget(create_button(notice.action_title, partial(self._run_action, key)))
        layout.addWidget(create_tool_button("mdi6.close", "Dismiss", partial(self.dismiss, key)))
        layout.setContentsMargins(4, 3, 4, 3)
        frame = QFrame()
        frame.setProperty("role", "problem" if is_error else "notice")
        frame.setLayout(layout)
        self._messages[key] = notice, frame
        self._layout.addWidget(frame)
        self.show()

    def set_model_notices(self, notices: Collection[Notice]) -> None:
        """Show each notice about the model once, and withdraw those that no longer hold."""
        previous_texts, self.model_texts = self.model_texts, {each.text for each in notices}
        for text in previous_texts - self.model_texts:
            self.dismiss(text)
        for notice in notices:
            if notice.text not in previous_texts:
                self.show_notice(notice)

    def dismiss(self, key: str = _ERROR_KEY) -> None:
        """Remove the notice whose text is `key` or, by default, the error."""
        if key in self._messages:
            _, frame = self._messages.pop(key)
            frame.hide()
            frame.deleteLater()
            self.setVisible(bool(self._messages))

    def dismiss_all(self) -> None:
        self.model_texts.clear()
        for key in list(self._messages):
            self.dismiss(key)

    def _run_action(self, key: str) -> None:
        action = self._messages[key][0].action
        self.dismiss(key)
        if action:
            action()
