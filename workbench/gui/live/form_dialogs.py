"""The dialogs that ask for a network stream's address, and for a meeting's title and date."""

from datetime import date
from urllib.parse import quote, unquote

from PySide6.QtCore import QDate
from PySide6.QtWidgets import QDateEdit, QDialog, QDialogButtonBox, QFormLayout, QLineEdit, QWidget

from workbench.app.live_register import RegisterController
from workbench.attendance.register import Meeting
from workbench.gui.widgets.controls import create_label, describe_widget


def _run_form(parent: QWidget, title: str, fields: list[QWidget], note: str = "") -> bool:
    """Return whether the form was accepted. `fields` stay readable until the next event."""
    dialog = QDialog(parent)
    dialog.setWindowTitle(title)
    dialog.setMinimumWidth(420)
    form = QFormLayout(dialog)
    for field in fields:
        form.addRow(field.accessibleName(), field)
    if note:
        form.addRow(create_label(note, "muted"))
    standard = QDialogButtonBox.StandardButton
    buttons = QDialogButtonBox(standard.Ok | standard.Cancel)
    buttons.accepted.connect(dialog.accept)
    buttons.rejected.connect(dialog.reject)
    form.addRow(buttons)
    is_accepted = bool(dialog.exec())
    dialog.deleteLater()
    return is_accepted


def edit_meeting(
    parent: QWidget, controller: RegisterController, meeting: Meeting | None = None
) -> Meeting | None:
    """Ask for the title and date of `meeting`, or of a new one, and save it; None if cancelled."""
    title, meeting = "Edit the meeting" if meeting else "New meeting", meeting or Meeting("")
    title_edit = describe_widget(QLineEdit(meeting.title), "Title")
    title_edit.selectAll()
    date_edit = describe_widget(QDateEdit(QDate(*meeting.date.timetuple()[:3])), "Date")
    date_edit.setDisplayFormat("yyyy-MM-dd")
    if not _run_form(parent, title, [title_edit, date_edit]):
        return None
    chosen_date = date.fromisoformat(date_edit.date().toString("yyyy-MM-dd"))
    return controller.save_meeting(meeting, title_edit.text() or str(chosen_date), chosen_date)


def split_credentials(url: str) -> tuple[str, str, str]:
    """Return `url` without its credentials, the user name and the password."""
    scheme, separator, address = url.partition("://")
    credentials, _, location = address.rpartition("@")
    user, _, password = credentials.partition(":")
    if "/" in user or (password.partition("/")[0].isdigit() and "/" in password):
        return url, "", ""  # The "@" is in the path.
    return scheme + separator + location, unquote(user), unquote(password)


def join_credentials(url: str, user: str, password: str) -> str:
    scheme, separator, location = url.partition("://")
    if not separator or not (user or password):
        return url
    return f"{scheme}://{quote(user, safe='')}:{quote(password, safe='')}@{location}"


def ask_stream_url(parent: QWidget) -> str:
    """Return a URL, or "" if cancelled. The password has a masked field of its own."""
    url_edit = describe_widget(QLineEdit(), "Address")
    url_edit.setPlaceholderText("rtsp://camera.local:554/stream")
    user_edit = describe_widget(QLineEdit(), "User name")
    password_edit = describe_widget(QLineEdit(), "Password")
    password_edit.setEchoMode(QLineEdit.EchoMode.Password)

    def move_credentials() -> None:
        """Hide the password of a pasted URL as soon as it is recognizable."""
        url, user, password = split_credentials(url_edit.text())
        if password:
            url_edit.setText(url)
            user_edit.setText(user)
            password_edit.setText(password)

    url_edit.textEdited.connect(lambda _: move_credentials())
    note = "The address and the password are not stored."
    if not _run_form(parent, "Open a stream", [url_edit, user_edit, password_edit], note):
        return ""
    return join_credentials(url_edit.text().strip(), user_edit.text(), password_edit.text())
