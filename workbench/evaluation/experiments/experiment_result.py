"""The results of the Python API, which display in a notebook."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

from workbench.datasets.dataset import Dataset
from workbench.evaluation.experiments.execution import get_input_paths
from workbench.evaluation.experiments.request import Request
from workbench.recognition.arguments import check_path
from workbench.reporting.export import format_html_fragment, write_report_directory, write_table
from workbench.reporting.figure_options import FigureOptions
from workbench.reporting.report import Estimate, Report, Table
from workbench.reporting.tables import create_file_stem, format_table
from workbench.utils.file_kinds import check_not_input
lazy from workbench.reporting.figures import StyledFigure, create_figure


@dataclass(frozen=True, repr=False)
class ResultTable(Table):
    """A table with `title`, `heading`, `rows` and `caption`."""

    input_paths: Sequence[Path] = ()

    def to_records(self) -> list[dict[str, Any]]:
        """Return one dict per row, for `pandas.DataFrame`; a deviation is a column of its own."""
        records: list[dict[str, Any]] = [{} for _ in self.rows]
        for record, row in zip(records, self.rows, strict=True):
            for label, cell in zip(self.heading, row, strict=True):
                record[label] = cell.mean if isinstance(cell, Estimate) else cell
                if isinstance(cell, Estimate) and cell.std is not None:
                    record[f"{label} std"] = cell.std
        return records

    def save(self, path: str | PathLike[str]) -> None:
        """Write a `.csv`, `.md` or `.tex` file."""
        check_not_input(path := check_path(path, "path"), self.input_paths)
        write_table(path, self)

    def __repr__(self) -> str:
        return f"{self.title}\n{format_table(self, 'txt')}"

    def _repr_html_(self) -> str:
        return format_table(self, "html")


class ExperimentResult:
    """The numbers, tables and figures of an experiment.

    Attributes
    ----------
    results : list of dict
        One entry per recipe, with the keys that the command prints with `--json`.
    data : dict
        Everything that the command prints with `--json`, including `split`.
    text : list of str
        The caption, the significance test and any notes.
    tables : list of ResultTable
    figures : list of matplotlib.figure.Figure
        Drawn on first use, at the width of a page.
    bibtex : str
        The papers of the methods that were used.
    accuracy, std, accuracies, eer, auc, groups, split
        Only from `evaluate_recipe`: those keys of `data`. Rates are in per cent, and `auc` is from
        0 to 1. `accuracies` has one value per split, and `groups` one per value of `group_by`.
    """

    def __init__(
        self, request: Request, report: Report, datasets: list[Dataset], notices: list[str]
    ) -> None:
        self.request, self.report = request, report
        self.dataset = datasets[0] if len(datasets) == 1 else None
        self._input_paths = get_input_paths(request, datasets)
        self.data, self.results = report.data, report.data.get("results", [])
        self.text, self.bibtex = [*report.text, *notices], report.bibtex
        self.tables = [ResultTable(**vars(t), input_paths=self._input_paths) for t in report.tables]

    def flatten_data(self) -> Self:
        """Move the result of the only recipe to the top level of `data`, and into attributes."""
        (result,) = self.results
        data = {key: value for key, value in result.items() if key != "p_value"} | self.data
        self.data = {key: value for key, value in data.items() if key != "results"}
        self.accuracy, self.std, self.accuracies = data["accuracy"], data["std"], data["accuracies"]
        self.eer, self.auc = data["eer"], data["auc"]
        self.groups, self.split = data.get("groups", {}), data["split"]
        return self

    @cached_property
    def figures(self) -> list[StyledFigure]:
        return self.create_figures()

    def create_figures(self, **options: Any) -> list[StyledFigure]:
        """Draw the figures for print.

        Parameters
        ----------
        **options
            `width` ("page", "single-column", "double-column" or "slide"), `has_title`,
            `has_caption` and `is_grayscale`.

        Returns
        -------
        list of matplotlib.figure.Figure
        """
        return [create_figure(figure, FigureOptions(**options)) for figure in self.report.figures]

    def save(self, directory: str | PathLike[str], **options: Any) -> None:
        """Write every figure and table in each format, `report.html` and `references.bib`.

        Parameters
        ----------
        directory : path
            Created if it does not exist.
        **options
            As for `create_figures`.
        """
        self.write_directory(check_path(directory, "directory"), "", FigureOptions(**options))

    def write_directory(self, directory: Path, command: str, options: FigureOptions) -> None:
        for table in self.tables:
            for path in directory.glob(f"{create_file_stem(table.title)}[._]*"):
                check_not_input(path, self._input_paths)
        write_report_directory(directory, self.report, self.dataset, command, options)

    def __repr__(self) -> str:
        return "\n".join([*map(repr, self.tables), *self.text])

    def _repr_html_(self) -> str:
        return format_html_fragment(self.report)
