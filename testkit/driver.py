"""Operating the window through real input events, finding controls by their names."""

import gc
import sys
import time
from pathlib import Path

from PySide6.QtCore import QCoreApplication, QEvent, QMimeData, QPoint, QPointF, Qt, QTimer, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QMouseEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QApplication,
    QCheckBox,
    QComboBox,
    QFileDialog,
    QInputDialog,
    QLineEdit,
    QMenu,
    QTabBar,
    QWidget,
)

from workbench.gui import runtime_setup
from workbench.gui.page_table import PAGES, get_section
from workbench.gui.plots.figure_view import FigureView
from workbench.gui.preferences import set_theme_name
from workbench.gui.widgets.key_figures import KeyFigureBar
from workbench.gui.window import MainWindow

LEFT_BUTTON, NO_MODIFIERS = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier


def wait_until(condition, timeout=90):
    """Process events until `condition()` is true. Unlike QTest's waits, this releases the GIL."""
    deadline = time.monotonic() + timeout
    while True:
        QApplication.processEvents()
        QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        if result := condition():
            return result
        assert time.monotonic() < deadline, f"The condition was still false after {timeout} s."
        time.sleep(0.002)


def strip_mnemonics(text):
    return text.replace("&&", "\0").replace("&", "").replace("\0", "&")


def start_window(path=None, size=(1280, 720), theme=None, wait=True):
    """Show a window on `path` and return its driver. Unexpected errors are collected and raised."""
    application = QApplication.instance() or QApplication(["face-workbench"])
    runtime_setup.configure_application(application)
    gc.disable()  # As in the application, only the GUI thread may collect Qt objects.
    if theme:
        set_theme_name(theme)
    window = MainWindow()
    driver = Driver(window)
    window.show_unexpected_error = driver.unexpected_errors.append

    def handle_exception(kind, error, traceback):
        sys.__excepthook__(kind, error, traceback)  # A script's own failure arrives here too.
        window.show_error(error)

    sys.excepthook = handle_exception
    window.resize(*size)
    window.show()
    window.activateWindow()
    window.start(path and Path(path))
    if wait:
        driver.wait_until_idle()
    return driver


class Driver:
    def __init__(self, window):
        self.window, self.state = window, window.state
        self.unexpected_errors = []
        self.dialog_texts = []
        self._answers = []
        self._answer_timer = QTimer(window, interval=10)
        self._answer_timer.timeout.connect(self._answer_dialog)

    @property
    def page(self):
        return self.window.page_area.page

    def raise_unexpected_errors(self):
        if self.unexpected_errors:
            error = self.unexpected_errors[0]
            self.unexpected_errors.clear()
            raise error

    def wait_until_idle(self, timeout=240):
        """Wait until no job runs, and the redraws that follow start none."""
        idle_count = 0

        def is_idle():
            nonlocal idle_count
            self.raise_unexpected_errors()
            is_busy = not self.state.jobs.is_idle or self._answers or self._is_drawing()
            idle_count = 0 if is_busy else idle_count + 1
            return idle_count > 2

        wait_until(is_idle, timeout)

    def _is_drawing(self):
        timers = self.window.page_area.findChildren(QTimer)
        return any(_is_redraw_pending(timer) for timer in timers) or any(
            view.is_rendering for view in self.window.findChildren(FigureView)
        )

    def find_widgets(self, name, kind=QWidget):
        """Return the visible widgets with the accessible name or button text `name`."""

        def has_name(widget):
            if isinstance(widget, QAbstractButton) and strip_mnemonics(widget.text()) == name:
                return widget.property("role") != "navigation"
            return widget.accessibleName() == name

        return [w for w in self.window.findChildren(kind) if w.isVisible() and has_name(w)]

    def find_widget(self, name, kind=QWidget):
        """Return the visible widget called `name`, preferring one in the page area.

        If there is none, the side panel's Advanced section is expanded first.
        """
        widgets = self.find_widgets(name, kind)
        if not widgets and name != "Advanced":
            for button in self.find_widgets("Advanced", QAbstractButton):
                if not button.isChecked():
                    button.click()
                    QApplication.processEvents()
            widgets = self.find_widgets(name, kind)
        assert widgets, f"No visible {kind.__name__} is named {name!r}."
        return max(widgets, key=self.window.page_area.isAncestorOf)

    def get_text(self, name):
        return self.find_widget(name).text()

    def get_message(self):
        return self.window.messages.text

    def get_key_figures(self):
        bar = self.window.findChild(KeyFigureBar)
        return {figure.label: figure.value for figure in bar.figures} if bar.isVisible() else {}

    def click_button(self, name, wait=True):
        button = self.find_widget(name, QAbstractButton)
        assert button.isEnabled(), f"The button {name!r} is disabled."
        position = button.rect().center()
        if isinstance(button, QCheckBox):
            position.setX(7)
        QTest.mouseClick(button, LEFT_BUTTON, pos=position)
        if wait:
            self.wait_until_idle()

    def show_page(self, key, wait=True):
        section = get_section(key)
        if (
            len(section.pages) > 1
            and PAGES.get(self.window.page_area.page_key) not in section.pages
        ):
            # Going by the section's last page would create and compute a page that is not needed.
            self.window.page_area.last_page_keys[section] = key
        self.click_button(f"{section.title} section", wait=False)
        if len(section.pages) > 1:
            QApplication.processEvents()
            tabs = self.find_widget("Pages", QTabBar)
            rect = tabs.tabRect(section.pages.index(PAGES[key]))
            QTest.mouseClick(tabs, LEFT_BUTTON, pos=rect.center())
        if wait:
            self.wait_until_idle()
        assert self.window.page_area.page_key == key
        return self.page

    def select_option(self, name, text, wait=True):
        box = self.find_widget(name, QComboBox)
        index = box.findText(text)
        options = [box.itemText(each) for each in range(box.count())]
        assert index >= 0, f"{name!r} has no option {text!r}; it has {options}."
        QTest.mouseClick(box, LEFT_BUTTON)
        box.view().setCurrentIndex(box.model().index(index, 0))
        QTest.keyClick(box.view(), Qt.Key.Key_Return)
        if wait:
            self.wait_until_idle()

    def type_text(self, name, text, enter=True):
        widget = self.find_widget(name)
        editor = widget if isinstance(widget, QLineEdit) else widget.findChild(QLineEdit)
        editor.selectAll()
        QTest.keyClick(widget, Qt.Key.Key_Backspace)
        QTest.keyClicks(widget, text)
        if enter:
            QTest.keyClick(widget, Qt.Key.Key_Return)

    def press_shortcut(self, key, modifiers=NO_MODIFIERS):
        """Without a window manager, nothing activates the window again after a popup."""
        self.window.activateWindow()
        wait_until(self.window.isActiveWindow)
        QTest.keyClick(self.window, key, modifiers)

    def click_item(self, name, row, column=0, modifiers=NO_MODIFIERS):
        view = self.find_widget(name)
        index = view.model().index(row, column)
        view.scrollTo(index)
        QTest.mouseClick(view.viewport(), LEFT_BUTTON, modifiers, view.visualRect(index).center())

    def get_items(self, name, column=0):
        model = self.find_widget(name).model()
        return [model.index(row, column).data() for row in range(model.rowCount())]

    def move_pointer(self, widget, position, click=False):
        """Move the pointer to `position`, in pixels of `widget` or of its viewport."""
        target = widget.viewport() if hasattr(widget, "viewport") else widget
        position, no_button = QPointF(position), Qt.MouseButton.NoButton
        event = QMouseEvent(
            QEvent.Type.MouseMove,
            position,
            target.mapToGlobal(position),
            no_button,
            no_button,
            NO_MODIFIERS,
        )
        QApplication.sendEvent(target, event)
        if click:
            QTest.mouseClick(target, LEFT_BUTTON, pos=position.toPoint())

    def open_menu(self, title):
        menus = [action.menu() for action in self.window.menuBar().actions()]
        (menu,) = [each for each in menus if strip_mnemonics(each.title()) == title]
        menu.popup(self.window.mapToGlobal(QPoint(40, 40)))
        return menu

    def trigger_menu(self, title, entry_prefix, wait=True):
        menu = self.open_menu(title)
        actions = {strip_mnemonics(action.text()): action for action in menu.actions()}
        matches = [action for text, action in actions.items() if text.startswith(entry_prefix)]
        assert matches, f"{title!r} has no entry {entry_prefix!r}; it has {list(actions)}."
        assert matches[0].isEnabled(), f"{entry_prefix!r} is disabled."
        QTest.mouseClick(menu, LEFT_BUTTON, pos=menu.actionGeometry(matches[0]).center())
        for each in self.window.findChildren(QMenu):
            each.hide()
        if wait:
            self.wait_until_idle()

    def trigger_recipe_menu(self, entry, wait=True):
        """Choose `entry` in the menu of the side panel's list of recipes."""
        menu = self.find_widget("Recipe actions").menu()
        menu.popup(self.window.mapToGlobal(QPoint(40, 40)))
        (action,) = [each for each in menu.actions() if each.text().startswith(entry)]
        assert action.isEnabled(), f"{entry!r} is disabled."
        QTest.mouseClick(menu, LEFT_BUTTON, pos=menu.actionGeometry(action).center())
        if wait:
            self.wait_until_idle()

    def drop_paths(self, *paths, wait=True):
        mime_data = QMimeData()
        mime_data.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
        for kind in (QDragEnterEvent, QDropEvent):
            event = kind(
                QPointF(400, 300), Qt.DropAction.CopyAction, mime_data, LEFT_BUTTON, NO_MODIFIERS
            )
            QApplication.sendEvent(self.window, event)
        if wait:
            self.wait_until_idle()

    def open_path(self, path, *answers):
        """Open `path` through the File menu; `answers` are for any dialogs that follow."""
        self.queue_answers(path, *answers)
        self.trigger_menu("File", "Open directory" if Path(path).is_dir() else "Open model")

    def queue_answers(self, *answers):
        """Answer the next modal dialogs: a path, a text, a button's text or `callable(dialog)`."""
        self._answers += answers
        self._answer_timer.start()

    def clear_answers(self):
        self._answers.clear()
        self._answer_timer.stop()

    def _answer_dialog(self):
        dialog = QApplication.activeModalWidget()
        if dialog is None or not self._answers:
            return
        answer = self._answers.pop(0)
        if not self._answers:
            self._answer_timer.stop()
        self.dialog_texts.append(dialog.text() if hasattr(dialog, "text") else dialog.windowTitle())
        # A timer does not fire inside its own slot, and an answer can open another dialog.
        QTimer.singleShot(0, dialog, lambda: self._apply_answer(dialog, answer))

    def _apply_answer(self, dialog, answer):
        try:
            if callable(answer):
                answer(dialog)
            elif isinstance(dialog, QFileDialog):
                dialog.findChild(QLineEdit, "fileNameEdit").setText(str(answer))
                dialog.accept()
            elif isinstance(dialog, QInputDialog):
                dialog.setTextValue(str(answer))
                dialog.accept()
            else:
                buttons = {
                    strip_mnemonics(b.text()): b for b in dialog.findChildren(QAbstractButton)
                }
                if answer == "Discard" and answer not in buttons:  # Its text varies by platform.
                    buttons[answer] = dialog.button(dialog.StandardButton.Discard)
                assert buttons.get(answer), f"No button {answer!r} among {list(buttons)}."
                QTest.mouseClick(buttons[answer], LEFT_BUTTON)
        except Exception as error:
            self.unexpected_errors.append(error)
            dialog.reject()

    def copy_command(self):
        QApplication.clipboard().clear()
        self.trigger_menu("Export", "Copy as command")
        return QApplication.clipboard().text()

    def save_screenshot(self, path):
        QApplication.processEvents()
        assert self.window.grab().save(str(path))

    def close(self):
        """Close the window, agreeing to discard whatever it asks about."""
        if not self.window.isVisible():
            return
        self.clear_answers()
        self.queue_answers(*[_agree_to_discard] * 10)
        self.window.close()
        wait_until(lambda: not self.window.isVisible())
        self.clear_answers()


def _is_redraw_pending(timer):
    return timer.isActive() and (timer.interval() <= 1 or timer.objectName() == "settling")


def _agree_to_discard(dialog):
    roles = dialog.ButtonRole
    preference = [roles.DestructiveRole, roles.YesRole, roles.AcceptRole]
    buttons = [button for button in dialog.buttons() if dialog.buttonRole(button) in preference]
    min(buttons, key=lambda button: preference.index(dialog.buttonRole(button))).click()
