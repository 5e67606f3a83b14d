"""The status bar's view of running jobs, with a button to cancel them."""

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QProgressBar, QWidget

from workbench.app.state import AppState
from workbench.gui.widgets.controls import create_label, create_link_button, describe_widget
from workbench.gui.widgets.layout import STRETCH, create_row
from workbench.utils.text import truncate_text

_BAR_STEPS = 1000


class ProgressView(QWidget):
    def __init__(self, state: AppState) -> None:
        super().__init__()
        self._jobs = state.jobs
        self._activity = describe_widget(create_label(role="muted"), "Activity")
        self._bar = describe_widget(QProgressBar(textVisible=False), "Progress")
        self._bar.setFixedSize(160, 6)
        self._cancel_button = create_link_button(
            "Cancel", state.cancel_jobs, "Stop the work in progress (Esc)."
        )
        self.setLayout(create_row(STRETCH, self._activity, self._bar, self._cancel_button))
        self.setFixedHeight(self.fontMetrics().height() + 8)
        self._timer = QTimer(self, interval=120)
        self._timer.timeout.connect(self._redraw)
        state.jobs.changed.connect(self._on_jobs_changed)
        self._redraw()

    def _on_jobs_changed(self) -> None:
        if not self._jobs.active_keys:
            self._timer.stop()
            self._redraw()
        elif not self._timer.isActive():
            self._timer.start()  # A job that ends before the first tick causes no flicker.

    def _redraw(self) -> None:
        progress = self._jobs.get_progress()
        for widget in (self._activity, self._bar, self._cancel_button):
            widget.setVisible(progress is not None)
        if progress:
            activity = truncate_text(progress.activity, 80)
            counts = f": {progress.done:,} of {progress.total:,}" if progress.total else "…"
            self._activity.setText(activity + counts)
            self._bar.setMaximum(_BAR_STEPS if progress.total else 0)
            self._bar.setValue(_BAR_STEPS * progress.done // max(progress.total, 1))
            self._cancel_button.setEnabled(self._jobs.can_cancel)
