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
    format_tooltip,
)
from workbench.gui.widgets.layout import create_column, create_row
from workbench.utils.text import truncate_text

_MAX_MESSAGES = 3
_MAX_CHARACTERS = 600


class _Message(QFrame):
    def __init__(self, bar: MessageBar, notice: Notice, is_error: bool, key: str) -> None:
        super().__init__()
        self.notice, self.is_error, self.key = notice, is_error, key
        self.setProperty("role", "problem" if is_error else "notice")
        icon = (
            create_icon_view("mdi6.alert-circle", "error")
            if is_error
            else create_icon_view("mdi6.information-outline", "accent")
        )
        icon.setAccessibleName("Error" if is_error else "Notice")
        label = create_label(truncate_text(notice.text, _MAX_CHARACTERS), wrap=True)
        label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        if len(notice.text) > _MAX_CHARACTERS:
            label.setToolTip(format_tooltip(truncate_text(notice.text, 4000)))
        layout = create_row(icon, label, grow=label, spacing=4)
        if notice.action:
            layout.addWidget(create_button(notice.action_title, partial(bar.run_action, self)))
        layout.addWidget(create_tool_button("mdi6.close", "Dismiss", partial(bar.remove, self)))
        layout.setContentsMargins(4, 3, 4, 3)
        self.setLayout(layout)


class MessageBar(QWidget):
    """The latest error and a few notices. A notice's key is its text."""

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Messages")
        self._messages: list[_Message] = []
        self.model_texts: set[str] = set()
        self._layout = create_column(spacing=4)
        self.setLayout(self._layout)
        self.hide()

    @property
    def text(self) -> str:
        return "\n".join(message.notice.text for message in self._messages)

    def show_notice(self, notice: Notice) -> None:
        self._add_message(notice, False, notice.text)

    def set_model_notices(self, notices: Collection[Notice]) -> None:
        """Show each notice about the model once, and withdraw those that no longer hold."""
        previous_texts, self.model_texts = self.model_texts, {each.text for each in notices}
        for text in previous_texts - self.model_texts:
            self.dismiss(text)
        for notice in notices:
            if notice.text not in previous_texts:
                self.show_notice(notice)

    def show_error(self, notice: Notice) -> None:
        self._add_message(notice, True, "error")

    def _add_message(self, notice: Notice, is_error: bool, key: str) -> None:
        self.dismiss(key)
        if len(self._messages) == _MAX_MESSAGES:
            self.remove(min(self._messages, key=lambda message: bool(message.notice.action)))
        self._messages.append(_Message(self, notice, is_error, key))
        self._layout.addWidget(self._messages[-1])
        self.show()

    def dismiss(self, key: str) -> None:
        for message in [message for message in self._messages if message.key == key]:
            self.remove(message)

    def dismiss_error(self) -> None:
        self.dismiss("error")

    def dismiss_all(self) -> None:
        self.model_texts.clear()
        for message in list(self._messages):
            self.remove(message)

    def remove(self, message: _Message) -> None:
        if message in self._messages:
            self._messages.remove(message)
            message.hide()
            message.deleteLater()
            self.setVisible(bool(self._messages))

    def run_action(self, message: _Message) -> None:
        self.remove(message)
        if message.notice.action:
            message.notice.action()
