"""The main window, which joins the state, the panels and the pages."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QSize, Qt, QTimer, Signal
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QApplication, QMainWindow, QMessageBox, QWidget

from workbench.app.state import AppState, Notice
from workbench.gui import dialogs, exporting, preferences, theme
from workbench.gui.documents import Documents
from workbench.gui.overrides import guard_override
from workbench.gui.page import Export, Page
from workbench.gui.page_table import DEFAULT_PAGE_KEY, PAGES
from workbench.gui.settings import get_settings
from workbench.gui.shell.menus import ActionBars
from workbench.gui.shell.message_bar import MessageBar
from workbench.gui.shell.page_area import PageArea
from workbench.gui.shell.panel_layout import PanelLayout
from workbench.gui.shell.progress_view import ProgressView
from workbench.gui.widgets.controls import create_label
from workbench.recognition.recipe import Recipe
from workbench.utils.downloads import DownloadError
from workbench.utils.errors import USER_ERRORS, format_error

_logger = logging.getLogger(__name__)

_SHUTDOWN_TIMEOUT = 1.5
_POLL_INTERVAL_MS = 1500
_STATUS_DURATION_MS = 12_000


class MainWindow(QMainWindow):
    _callback_queued = Signal()

    def __init__(self) -> None:
        super().__init__()
        preferences.apply_saved_paths()
        self.has_ended_cleanly = True
        self._is_close_confirmed = self._is_terminating = False
        self._error_dialog: QMessageBox | None = None
        self.state = state = AppState()
        self._callback_queued.connect(self._process_callbacks, Qt.ConnectionType.QueuedConnection)
        state.jobs.wake_main_thread = self._callback_queued.emit
        self.documents = Documents(self, state)
        self.messages = MessageBar()
        self.page_area = PageArea(state, self)
        self.panels = PanelLayout(state, self, self.page_area, self.messages)
        self.setCentralWidget(self.panels)
        self.action_bars = ActionBars(self, self, self.run_action)
        self.statusBar().setSizeGripEnabled(False)
        self.statusBar().addPermanentWidget(ProgressView(state))
        self._camera_indicator = create_label("● Camera on", "recording")
        self._camera_indicator.setAccessibleName("Camera on")
        self.statusBar().addPermanentWidget(self._camera_indicator)
        self._camera_indicator.hide()
        self.setAcceptDrops(True)
        self.setMinimumSize(880, 540)  # So that it can shrink until a panel hides.
        self.resize(self.screen().availableSize().boundedTo(QSize(1360, 820)))
        if get_settings().contains("geometry"):
            self.restoreGeometry(get_settings().value("geometry"))
        self._poll_timer = QTimer(self, interval=_POLL_INTERVAL_MS)
        self._poll_timer.timeout.connect(self._poll_files)
        self._connect_events()
        self.page_area.setFocus()
        self._update_title()
        self._apply_theme()  # Last: under a style sheet, every change of parent restyles.

    def _connect_events(self) -> None:
        state, update_actions = self.state, partial(self.action_bars.update_actions, False)
        state.error_posted.connect(self.show_error)
        state.notice_posted.connect(self.messages.show_notice)
        state.status_posted.connect(
            partial(self.statusBar().showMessage, timeout=_STATUS_DURATION_MS)
        )
        state.document_opened.connect(self._on_document_opened)
        state.document_changed.connect(self._update_title)
        state.document_changed.connect(update_actions)
        state.training_started.connect(self.messages.dismiss)
        state.networks_changed.connect(partial(self.messages.set_model_notices, ()))
        state.settings_changed.connect(self._update_model_notices)
        state.trial_changed.connect(self._update_model_notices)
        state.recognizer_changed.connect(self._update_model_notices)
        state.jobs.changed.connect(update_actions)
        state.jobs.changed.connect(self._on_jobs_changed)
        self.page_area.page_changed.connect(self._on_page_changed)
        self.page_area.primary_action_changed.connect(update_actions)
        self.panels.changed.connect(self._on_panels_changed)
        QApplication.styleHints().colorSchemeChanged.connect(self._apply_theme)

    def start(self, path: Path | None) -> None:
        """Open `path` or, for None, whatever was open last."""
        self.state.opener.open_at_startup(path, preferences.is_reopening_enabled())
        preferences.load_plugin_files(self.state, [])
        self._poll_timer.start()

    def _process_callbacks(self) -> None:
        self.state.jobs.process_callbacks()

    def _poll_files(self) -> None:
        """Polling also works on network drives, and after a file is replaced by a rename."""
        if not QApplication.activeModalWidget():  # A dialog's caller holds rows of this dataset.
            self.state.saver.check_file()
        self.state.opener.update_recovery_file()

    def _apply_theme(self) -> None:
        theme.apply_theme(preferences.get_theme_name())

    # Pages

    @property
    def dialog_parent(self) -> QWidget:
        return self

    def show_page(self, key: str) -> Page:
        return self.page_area.show_page(key)

    def call_page_method(self, key: str, method: str, *arguments: object) -> None:
        getattr(self.show_page(key), method)(*arguments)

    def export_file(self, export: Export) -> None:
        exporting.export_file(self, self.state, export)

    def set_camera_active(self, is_active: bool) -> None:
        self._camera_indicator.setVisible(is_active)

    def _on_page_changed(self) -> None:
        key = self.page_area.page_key
        # Storing the default would load pydantic before the first plot.
        self.state.update_view(page="" if key == DEFAULT_PAGE_KEY else key)

    def _on_panels_changed(self) -> None:
        for bar in (self.menuBar(), self.action_bars.toolbar):
            bar.setHidden(self.panels.is_presenting)
        self.action_bars.set_compact(self.panels.is_narrow)
        self.action_bars.update_actions()

    def _on_document_opened(self) -> None:
        self.messages.dismiss_all()
        if self.page_area.page:
            self._on_page_changed()
        # Deferred, so that the page finds the state complete.
        QTimer.singleShot(0, self, self._offer_recovery)

    def _on_jobs_changed(self) -> None:
        if self.page_area.page is None and not self.state.opener.is_loading:
            QTimer.singleShot(0, self, self._show_first_page)

    def _show_first_page(self) -> None:
        """Waits for the first load: importing a page would delay the first paint."""
        if self.page_area.page is None and self._poll_timer.isActive():
            key = self.state.view.page
            self.show_page(key if key in PAGES else DEFAULT_PAGE_KEY)
            QTimer.singleShot(500, self, self.page_area.preload_modules)

    def _offer_recovery(self) -> None:
        opener = self.state.opener
        for file in opener.find_recoverable_paths()[:1]:
            recover = partial(self.documents.confirm_discard, partial(opener.recover, file))
            text = "An earlier session ended with unsaved work."
            self.messages.show_notice(Notice(text, "Recover", recover))

    def _update_model_notices(self) -> None:
        state, notices = self.state, []
        result, recognizer = state.training_result, state.recognizer
        if names := " and ".join(state.recipe.missing_plugins):
            text = f"This recipe needs the plug-in {names}. Load its file if you trust its code."
            load = partial(preferences.choose_plugin_file, self, state)
            notices.append(Notice(text, "Load plug-in…", load))
        elif result is None or state.is_training:
            return
        else:
            if result.fallback_notice:
                notices.append(Notice(result.fallback_notice, "Retry", state.reload_networks))
            if recognizer:
                retry = None if recognizer.verifier.uses_embedding else state.reload_networks
                is_current = recognizer is state.current_recognizer
                texts = [
                    t for t in recognizer.notices if is_current or t in self.messages.model_texts
                ]
                notices += [Notice(text, "Retry", retry) for text in texts]
        self.messages.set_model_notices(notices)

    def _update_title(self) -> None:
        state = self.state
        title = state.model_path.name if state.model_path else state.dataset and state.dataset.title
        self.setWindowTitle(
            f"{title.replace('[*]', '[*][*]')}[*] – Face Workbench"
            if title
            else "Face Workbench[*]"
        )
        self.setWindowModified(state.document.is_modified)

    # Errors

    def run_action(self, action: Callable[[], object]) -> None:
        """Run a user's request. The previous error is dismissed, and a new one is shown."""
        self.messages.dismiss()
        try:
            action()
        except USER_ERRORS as error:
            self.show_error(error)

    def show_error(self, error: BaseException) -> None:
        if not isinstance(error, USER_ERRORS):
            self.show_unexpected_error(error)
            return
        if error is self.state.training_error and self.state.recipe.missing_plugins:
            return  # A notice already offers to load the plug-in.
        retry = self.state.reload_networks if isinstance(error, DownloadError) else None
        self.messages.show_notice(Notice(format_error(error), "Retry", retry), is_error=True)

    def show_unexpected_error(self, error: BaseException) -> None:
        """Show one dialog at a time, because an error in painting recurs on every repaint."""
        _logger.error("Unexpected error", exc_info=error)
        if self._error_dialog is None or not self._error_dialog.isVisible():
            self._error_dialog = dialogs.create_error_dialog(self, error)
            self._error_dialog.show()

    # Drag and drop

    @guard_override
    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    @guard_override
    def dropEvent(self, event: QDropEvent) -> None:
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
        if paths:
            # Deferred, so that a question does not block the program that was dragged from.
            QTimer.singleShot(0, self, partial(self.run_action, partial(self._open_paths, paths)))

    def _open_paths(self, paths: list[Path]) -> None:
        from workbench.datasets import images
        from workbench.video.sources import is_video

        first = paths[0]
        suffix = first.suffix.lower()
        if first.is_dir():
            self.documents.open(first)
        elif is_video(first):
            self.call_page_method("live", "open_video", first)
        elif suffix == ".json":
            self.documents.apply_recipe(Recipe.load(first))
        elif suffix in images.IMAGE_SUFFIXES or images.is_image(images.create_opener(first)):
            self.call_page_method("identify", "identify_paths", paths)
        else:
            self.documents.open(first)

    # Closing

    def terminate(self) -> None:
        """Close without a question, and keep unsaved edits for the next start."""
        self._is_terminating = self._is_close_confirmed = True
        if dialog := QApplication.activeModalWidget():
            dialog.close()
        self.state.cancel_jobs()
        self.state.opener.update_recovery_file()
        QTimer.singleShot(0, self, self.close)

    def _close_confirmed(self) -> None:
        self._is_close_confirmed = True
        QTimer.singleShot(0, self, self.close)

    @guard_override
    def closeEvent(self, event: QCloseEvent) -> None:
        state = self.state
        if state.jobs.is_writing:
            event.ignore()
            QTimer.singleShot(50, self, self.close)
            return
        if not self._is_close_confirmed:
            event.ignore()
            if all(page.confirm_close() for page in self.page_area.pages.values()):
                self.documents.confirm_discard(self._close_confirmed)
            return
        self._poll_timer.stop()
        if self.panels.is_presenting:
            self.panels.toggle_presentation()
        get_settings().setValue("geometry", self.saveGeometry())
        stopped = [page.shut_down(_SHUTDOWN_TIMEOUT) for page in self.page_area.pages.values()]
        self.has_ended_cleanly = state.jobs.shut_down(_SHUTDOWN_TIMEOUT) and all(stopped)
        state.jobs.wake_main_thread = lambda: None
        try:
            if preferences.is_reopening_enabled() and state.dataset:
                state.opener.write_last_session()
            if not self._is_terminating:
                state.opener.delete_recovery_file()
        except USER_ERRORS as error:
            _logger.warning("Cannot record the session: %s", format_error(error))
