"""The base class of pages that show the selected recipe's result on the split."""

from collections.abc import Sequence

from PySide6.QtCore import QTimer

from workbench.app.jobs import BackgroundValue
from workbench.app.state import AppState
from workbench.gui.page import Page, PageHost
from workbench.gui.widgets.key_figures import KeyFigure
from workbench.recognition.trial import Trial, count_named
from workbench.utils.text import format_count, format_duration

_SETTLING_MS = 150


class TrialPage(Page):
    def __init__(self, state: AppState, host: PageHost) -> None:
        super().__init__(state, host)
        self._settling_timer = QTimer(self, singleShot=True, interval=_SETTLING_MS)
        self._settling_timer.setObjectName("settling")
        self._settling_timer.timeout.connect(self.invalidate)
        self._drawn_trial: Trial | None = None
        self._named_count = self.add_value(
            BackgroundValue[tuple[Trial, float], int](
                state.jobs, f"named {type(self).__name__}", self._count_named
            )
        )
        state.settings_changed.connect(self._on_settings_changed)

    def _count_named(self, request: tuple[Trial, float]) -> int:
        trial, false_accept = request
        return count_named(trial, self.state.cache, false_accept)

    def _on_settings_changed(self) -> None:
        if not self.state.is_training:  # The false accept rate changes without a new trial.
            self.invalidate()

    @property
    def is_settled(self) -> bool:
        """Whether the trial has been shown for a moment.

        Secondary values wait for this, so that they delay neither the first plot nor a slider.
        """
        is_shown = self._drawn_trial is self.trial and not self._settling_timer.isActive()
        return is_shown and not self.state.is_iterating

    def request_values(self) -> None:
        if self._drawn_trial is not self.trial:
            self._drawn_trial = self.trial
            self._settling_timer.start()
        if self.is_settled and self.dataset.has_images and len(self.trial.rows):
            self._named_count.request((self.trial, self.state.recipe.false_accept))

    @property
    def split_text(self) -> str:
        return self.state.training_result.split_text if self.state.training_result else ""

    def get_key_figures(self) -> Sequence[KeyFigure]:
        trial = self.trial
        training_time = KeyFigure(
            "Training time",
            "Iterating…" if self.state.is_iterating else format_duration(trial.model.seconds),
            format_count(len(trial.model.rows), "image"),
            "The time to fit the method, without feature extraction.",
        )
        if not len(trial.rows):
            return KeyFigure("Accuracy", "–", "no test images"), training_time
        correct_count = int(trial.is_correct.sum())
        return (
            KeyFigure(
                "Accuracy",
                f"{trial.accuracy:.1f}%",
                f"{correct_count:,} of {len(trial.rows):,}",
                "The share of test images whose best match is the right person.",
            ),
            *[self._create_named_figure()] * trial.dataset.has_images,
            KeyFigure(
                "Dimensions",
                f"{trial.features.shape[1]:,}",
                tooltip="The number of features that the method gives each image.",
            ),
            training_time,
        )

    def _create_named_figure(self) -> KeyFigure:
        trial, false_accept = self.trial, self.state.recipe.false_accept
        tooltip = (
            "Test images whose best match is right and also passes the threshold that names "
            f"{100 * false_accept:g}% of strangers. Identify and Live call the others unknown."
        )
        count = self._named_count.current
        if count is None or self._named_count.latest_argument != (trial, false_accept):
            return KeyFigure("Named", "–" if self._named_count.is_stopped else "…", "", tooltip)
        detail = f"{count:,} of {len(trial.rows):,}"
        return KeyFigure("Named", f"{100 * count / len(trial.rows):.1f}%", detail, tooltip)

    def get_subtitle(self) -> str:
        summary = "; ".join(filter(None, [self.trial.recipe.describe(), self.split_text]))
        return " ".join([f"{summary}.", *self.trial.model.notes])
