"""Modal questions and file dialogs. All of them show their text as plain text."""

import traceback
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QFileDialog, QInputDialog, QLabel, QMessageBox, QWidget

from workbench import __version__
from workbench.gui.settings import get_settings, get_text_setting

Button = QMessageBox.StandardButton


def _create_message_box(
    parent: QWidget, title: str, text: str, icon: QMessageBox.Icon = QMessageBox.Icon.NoIcon
) -> QMessageBox:
    box = QMessageBox(icon, title, "", parent=parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(text)
    return box


def ask_question(parent: QWidget, title: str, text: str, buttons: Button) -> Button:
    box = _create_message_box(parent, title, text)
    box.setStandardButtons(buttons)
    answer = Button(box.exec())
    box.deleteLater()
    return answer


def ask_choice(parent: QWidget, title: str, text: str, choices: Sequence[str]) -> str:
    """Return the chosen button's text, or "" if cancelled. The first choice is the default."""
    box = _create_message_box(parent, title, text)
    buttons = [box.addButton(choice, QMessageBox.ButtonRole.AcceptRole) for choice in choices]
    box.addButton(Button.Cancel)
    box.setDefaultButton(buttons[0])
    box.exec()
    clicked = box.clickedButton()
    box.deleteLater()
    return next((c for c, button in zip(choices, buttons, strict=True) if button is clicked), "")


def create_error_dialog(parent: QWidget, error: BaseException) -> QMessageBox:
    details = f"Face Workbench {__version__}\n{''.join(traceback.format_exception(error))}"
    text = "An unexpected error occurred. The open faces and settings are unchanged."
    box = _create_message_box(parent, "Unexpected error", text, QMessageBox.Icon.Critical)
    box.setDetailedText(details)
    box.addButton(Button.Close)
    copy_button = box.addButton("Copy details", QMessageBox.ButtonRole.ActionRole)
    copy_button.clicked.connect(lambda: QApplication.clipboard().setText(details))
    return box


def ask_text(
    parent: QWidget, title: str, prompt: str, initial: str = "", suggestions: Sequence[str] = ()
) -> str:
    """Return a line of text, typed or chosen among `suggestions`, or "" if cancelled."""
    dialog = QInputDialog(parent)
    dialog.setComboBoxEditable(True)
    dialog.setComboBoxItems(list(suggestions))  # Without items, Qt shows a line edit.
    dialog.setWindowTitle(title)
    dialog.setLabelText(prompt)
    dialog.setTextValue(initial)
    for label in dialog.findChildren(QLabel):
        label.setTextFormat(Qt.TextFormat.PlainText)
    text = dialog.textValue() if dialog.exec() else ""
    dialog.deleteLater()
    return text


def _run_file_dialog(dialog: QFileDialog, file_name: str = "") -> list[Path]:
    dialog.setDirectory(get_text_setting("directory", str(Path.home())))
    if file_name:
        dialog.selectFile(file_name)
    paths = [Path(name) for name in dialog.selectedFiles()] if dialog.exec() else []
    if paths:
        get_settings().setValue("directory", str(paths[0].parent))
    dialog.deleteLater()
    return paths


def choose_directory(parent: QWidget, title: str) -> Path | None:
    dialog = QFileDialog(parent, title)
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    dialog.setOption(QFileDialog.Option.ShowDirsOnly)
    return next(iter(_run_file_dialog(dialog)), None)


def choose_files(
    parent: QWidget, title: str, name_filter: str, multiple: bool = False
) -> list[Path]:
    dialog = QFileDialog(parent, title, filter=f"{name_filter};;All files (*)")
    modes = QFileDialog.FileMode
    dialog.setFileMode(modes.ExistingFiles if multiple else modes.ExistingFile)
    return _run_file_dialog(dialog)


def choose_output_path(
    parent: QWidget, title: str, stem: str, formats: Mapping[str, str]
) -> Path | None:
    """`formats` maps suffixes to titles; a name typed without a suffix gets the selected one."""
    suffixes = {f"{name} (*.{suffix})": suffix for suffix, name in formats.items()}
    dialog = QFileDialog(parent, title, filter=";;".join(suffixes))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(next(iter(formats)))
    dialog.filterSelected.connect(lambda selected: dialog.setDefaultSuffix(suffixes[selected]))
    return next(iter(_run_file_dialog(dialog, stem)), None)


def format_name_filter(title: str, suffixes: Iterable[str]) -> str:
    return f"{title} ({' '.join(f'*{suffix}' for suffix in sorted(suffixes))})"
