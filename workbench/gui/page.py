"""The base class of pages: lazy construction, coalesced redraws and a placeholder."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from PySide6.QtCore import QEvent, QTimer, Signal
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QLayout, QStackedWidget

from workbench.app.jobs import BackgroundValue, pause_jobs
from workbench.app.state import AppState
from workbench.datasets.dataset import Dataset
from workbench.gui.documents import Documents
from workbench.gui.overrides import guard_override
from workbench.gui.widgets.key_figures import KeyFigure
from workbench.gui.widgets.layout import create_panel
from workbench.gui.widgets.placeholder import PlaceholderView, Preview
from workbench.recognition.trial import Trial
from workbench.reporting.report import Report
from workbench.utils.errors import USER_ERRORS, format_error
lazy from workbench.evaluation.experiments.commands import format_compare_command


@dataclass(frozen=True)
class PrimaryAction:
    """The one accented button of a page."""

    title: str
    callback: Callable[[], object]
    icon: str = "mdi6.play"
    enabled: bool = True
    tooltip: str = ""


@dataclass(frozen=True)
class Export:
    """An entry of the Export menu. `formats` maps suffixes to titles; `write` runs in a job."""

    title: str
    formats: Mapping[str, str]
    write: Callable[[Path], object]


class PageHost(Protocol):
    """What a page may ask of the window."""

    documents: Documents

    def show_page(self, key: str) -> Page: ...
    def run_action(self, action: Callable[[], object]) -> None: ...
    def export_file(self, export: Export) -> None: ...
    def set_camera_active(self, is_active: bool) -> None: ...


class Page(QStackedWidget):
    """Subclasses implement `build`, `request_values` and `redraw`.

    Attributes
    ----------
    observed_events
        The state's events that invalidate the page.
    panel_parts
        The parts of the side panel that the page obeys, and that are therefore shown: "split",
        "form", and the list of recipes as "recipes" or, with its check boxes, as "ticks".
    needs_images
        Whether the page has nothing to show for a plain feature matrix.
    """

    header_changed = Signal()

    observed_events: tuple[str, ...] = ("trial_changed",)
    panel_parts: tuple[str, ...] = ("split", "recipes", "form")
    needs_images = False
    shows_people_list = False
    builds_during_training = False  # Requires a `build` that reads neither dataset nor trial.
    preview = Preview("table", "")

    def __init__(self, state: AppState, host: PageHost) -> None:
        super().__init__()
        self.state, self.host = state, host
        self._placeholder = PlaceholderView(self.preview)
        self.addWidget(self._placeholder)
        self._values: list[BackgroundValue[Any, Any]] = []
        self._needs_redraw, self._was_stopped = True, False
        self._refresh_timer = QTimer(self, singleShot=True, interval=0)
        self._refresh_timer.timeout.connect(self.refresh)
        for event_name in dict.fromkeys((*self.observed_events, "document_opened")):
            getattr(state, event_name).connect(self.invalidate)
        state.jobs.changed.connect(self._on_page_jobs_changed)
        state.training_started.connect(self.resume_values)

    def build(self) -> QLayout:
        """Create the content. Called once, before the first `redraw`."""
        raise NotImplementedError

    def add_value[V: BackgroundValue[Any, Any]](self, value: V) -> V:
        """Redraw for each result of `value`, compute it only while shown, and return it."""
        self._values.append(value)
        value.changed.connect(self.invalidate)
        self.state.dataset_changed.connect(value.clear)
        return value

    def request_values(self) -> None:
        """Request what `redraw` needs. Called before each `redraw`."""

    def redraw(self) -> None:
        """Draw the state and the values. Called only while the page is visible."""
        raise NotImplementedError

    @property
    def is_stopped(self) -> bool:
        """Whether the computation of a value was cancelled or failed."""
        return any(value.is_stopped for value in self._values)

    def resume_values(self) -> None:
        if self.is_stopped:
            for value in self._values:
                value.resume()
            self.invalidate()

    def move_step(self, offset: int) -> bool:
        """Show the step at `offset` from the current one. Return False if there is none."""
        return False

    def get_placeholder_text(self) -> str:
        """Return why there is nothing to show, or "". By default a trial is required."""
        state = self.state
        if (text := self.check_people()) or state.trial:
            return text
        if state.is_training:
            return "Training…"
        if isinstance(state.training_error, USER_ERRORS):
            return f"Training failed. {format_error(state.training_error)}"
        return "Press Train."

    def check_dataset(self) -> str:
        """Return a placeholder text unless a usable dataset is open, else ""."""
        if dataset := self.state.dataset:
            is_usable = dataset.has_images or not self.needs_images
            return "" if is_usable else "This page needs images; the dataset is a feature matrix."
        return "Loading…" if self.state.opener.is_loading else "Open a dataset, or drop one here."

    def check_people(self) -> str:
        """Return a placeholder text unless there are at least two people, else ""."""
        if self.state.dataset and len(self.state.dataset.people) < 2:
            return "There is one person. Add a second to see how a method tells them apart."
        return self.check_dataset()

    @property
    def dataset(self) -> Dataset:
        assert self.state.dataset is not None
        return self.state.dataset

    @property
    def trial(self) -> Trial:
        assert self.state.trial is not None
        return self.state.trial

    @property
    def is_built(self) -> bool:
        return self.count() > 1

    @property
    def is_current(self) -> bool:
        """Whether the content is shown and matches the state, so that handlers may use both."""
        return self.currentIndex() == 1 and not self._needs_redraw

    def get_primary_action(self) -> PrimaryAction | None:
        return None

    def get_key_figures(self) -> Sequence[KeyFigure]:
        """Return the large numbers of the header."""
        return ()

    def get_subtitle(self) -> str:
        """Return the line under the key figures."""
        return ""

    def is_result_stale(self) -> bool:
        return "trial_changed" in self.observed_events and self.state.is_trial_stale

    def get_report(self) -> Report | None:
        """Return what is shown, for the Export menu."""
        return None

    def get_report_dataset(self) -> Dataset | None:
        return self.state.dataset

    def get_exports(self) -> Sequence[Export]:
        return ()

    def get_command(self) -> str:
        """Return the command that gives the numbers shown."""
        state, result = self.state, self.state.training_result
        recipe = result.requested_recipe if result else state.recipe
        source = state.get_command_source()
        protocol = (state.training_result or state).protocol
        return format_compare_command(self.dataset, (recipe,), protocol, source)

    def confirm_close(self) -> bool:
        """Return False to keep the window from closing."""
        return True

    def shut_down(self, timeout: float) -> bool:
        """Stop the page's threads and timers. Return False if a thread is still running."""
        return True

    def invalidate(self, *_: Any) -> None:
        """Schedule a redraw, for now if the page is visible and else for when it is shown."""
        self._needs_redraw = True
        if self.isVisible():
            self._refresh_timer.start()

    def refresh(self) -> None:
        """Redraw now if the page has been invalidated and is not hidden."""
        if not self._needs_redraw or self.isHidden():
            return
        placeholder_text = self.get_placeholder_text()
        if placeholder_text:
            self._placeholder.set_status(placeholder_text)
            if self.builds_during_training and self.state.is_training:
                QTimer.singleShot(0, self, self._ensure_built)
        else:
            self._ensure_built()
        # Before the flag is cleared: switching sends events to the widget under the pointer.
        self.setCurrentIndex(0 if placeholder_text else 1)
        self._needs_redraw = False
        if not placeholder_text:
            with pause_jobs():
                self.request_values()
                self.redraw()
        self._was_stopped = self.is_stopped
        self.update_header()

    def _ensure_built(self) -> None:
        if not self.is_built:
            self.addWidget(create_panel(self.build()))

    def update_header(self) -> None:
        """Have the window read the primary action, key figures and stale marker again."""
        if self.isVisible() and not self._needs_redraw:
            self.header_changed.emit()

    def _on_page_jobs_changed(self) -> None:
        if self.currentIndex() == 0 or (self.is_stopped and not self._was_stopped):
            self.invalidate()
        elif self.isVisible():
            # Deferred, because the state may be halfway through a change.
            QTimer.singleShot(0, self, self.update_header)

    @guard_override
    def showEvent(self, event: QShowEvent) -> None:
        self.refresh()

    @guard_override
    def hideEvent(self, event: QHideEvent) -> None:
        for value in self._values:
            self._needs_redraw |= value.is_running
            value.suspend()

    @guard_override
    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange and hasattr(self, "_refresh_timer"):
            self.invalidate()
        super().changeEvent(event)
