"""Accuracy over splits or listed pairs, and the experiments of the two source papers."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from PySide6.QtWidgets import QWidget

from workbench.app.experiments.runner import create_request
from workbench.app.jobs import BackgroundValue
from workbench.datasets.dataset import Dataset
from workbench.datasets.sample import load_sample_dataset
from workbench.datasets.splits import SplitProtocol
from workbench.evaluation.experiments.pair_file import PairList, read_pair_file
from workbench.evaluation.experiments.request import CURVES, PAPERS, Request
from workbench.gui import dialogs
from workbench.gui.pages.experiment_page import ExperimentPage, Mode
from workbench.gui.widgets.controls import (
    ComboBox,
    create_button,
    create_checkbox,
    escape_mnemonics,
)
from workbench.gui.widgets.key_figures import KeyFigure
from workbench.gui.widgets.layout import create_field
from workbench.gui.widgets.placeholder import Preview
from workbench.utils.errors import WorkbenchError
from workbench.utils.text import truncate_text

_OPEN_PAIRS = "Open pairs file…"
_PAIRS_PREVIEW = Preview(
    "histogram",
    "Whether two images show one person, whom the method has never seen",
    "The ten-fold protocol of Labeled Faces in the Wild, on a list like its pairs.txt.",
)
_PAPER_PREVIEW = Preview(
    "table",
    "The published results, measured again",
    "Each paper's protocol runs on ORL, whichever dataset is open, and takes a few seconds. "
    "The tables put the measured values beside the published ones.",
)


class ExperimentsPage(ExperimentPage):
    preview = Preview(
        "curves",
        "Which recipe identifies best, and whether its lead is noise",
        "Every ticked recipe gets the same splits, as chosen in the side panel. The result is an "
        "accuracy table, curves with 95% confidence bands and a paired test of every two recipes.",
    )
    modes: ClassVar = {
        "compare": Mode("Splits", preview),
        "pairs": Mode("Pairs", _PAIRS_PREVIEW, panel_parts=("ticks", "form")),
    } | {key: Mode(f"{key.upper()} paper", _PAPER_PREVIEW, "Reproduce", ()) for key in PAPERS}

    def create_controls(self) -> list[QWidget]:
        self._pair_list: BackgroundValue[Path, PairList] = BackgroundValue(
            self.state.jobs, "pair file", read_pair_file
        )
        self._pair_list.changed.connect(self.invalidate)
        self.state.document_opened.connect(self._pair_list.clear)
        self._pairs_button = create_button(_OPEN_PAIRS, self._choose_pair_file)
        self._curve_box = ComboBox(
            "Curve", CURVES, self.invalidate, "What accuracy is plotted against."
        ).make_shrinkable()
        self._curve_box.set_value("rank")
        self._curve_field = create_field("Curve", self._curve_box)
        self._tune_box = create_checkbox(
            "Auto-tune",
            self.invalidate,
            tooltip="Tunes each recipe on each split's training images.",
        )
        return [self._curve_field, self._tune_box, self._pairs_button]

    def _choose_pair_file(self) -> None:
        name_filter = dialogs.format_name_filter("Pair lists", (".txt", ".csv"))
        for path in dialogs.choose_files(self, "Open a pairs file", name_filter):
            self._pair_list.clear()  # The same path can have new contents.
            self._pair_list.request(path)

    def update_controls(self) -> None:
        for widget in (self._curve_field, self._tune_box):
            widget.setVisible(self.mode == "compare")
        pair_list = self._pair_list.current
        text = f"{truncate_text(pair_list.file_name, 24)}…" if pair_list else _OPEN_PAIRS
        self._pairs_button.setText(escape_mnemonics(text))
        self._pairs_button.setVisible(self.mode == "pairs")

    def check_mode(self) -> str:
        return self.check_dataset() if self.mode in PAPERS else self.check_people()

    def create_request(self) -> Request:
        if self.mode in PAPERS:
            protocol = SplitProtocol(seed=self.state.recipe.seed)
            return Request("reproduce", protocol=protocol, paper=self.mode)
        if self.mode == "compare":
            options = {"curve": self._curve_box.value, "tune": self._tune_box.isChecked()}
            return create_request(self.state, "compare", self.repeats_box.value(), **options)
        if self._pair_list.current is None:
            raise WorkbenchError("Open a pairs file.")
        return create_request(self.state, "pairs", pair_list=self._pair_list.current)

    def get_key_figures(self) -> Sequence[KeyFigure]:
        return self.find_best_figure("accuracy", "accuracy") + self.find_best_figure(
            "eer", "EER", False
        )

    def get_report_dataset(self) -> Dataset | None:
        return load_sample_dataset() if self.mode in PAPERS else self.state.dataset
