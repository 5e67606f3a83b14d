"""The results of the Python API, which display in a notebook."""

from dataclasses import dataclass, fields
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

from workbench.datasets.dataset import Dataset
from workbench.evaluation.experiments.experiment import flatten_single_result
from workbench.recognition.arguments import check_path
from workbench.reporting.export import format_html_fragment, write_report_directory, write_table
from workbench.reporting.figure_options import FigureOptions
from workbench.reporting.report import Estimate, Report, Table
from workbench.reporting.tables import format_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class ResultTable(Table):
    """A table with `title`, `heading`, `rows` and `caption`."""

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
        write_table(check_path(path, "path"), self)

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
    """

    def __init__(self, report: Report, dataset: Dataset) -> None:
        self._report, self._dataset = report, dataset
        self.data, self.results, self.text = report.data, report.data["results"], list(report.text)
        self.tables = [
            ResultTable(**{each.name: getattr(table, each.name) for each in fields(table)})
            for table in report.tables
        ]

    @cached_property
    def figures(self) -> list[Figure]:
        return self.create_figures()

    def create_figures(self, **options: Any) -> list[Figure]:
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
        from workbench.reporting.figures import create_figure

        return [create_figure(figure, FigureOptions(**options)) for figure in self._report.figures]

    def save(self, directory: str | PathLike[str], **options: Any) -> None:
        """Write every figure and table in each format, and `report.html`.

        Parameters
        ----------
        directory : path
            Created if it does not exist.
        **options
            As for `create_figures`.
        """
        path = check_path(directory, "directory")
        write_report_directory(path, self._report, self._dataset, "", FigureOptions(**options))

    def __repr__(self) -> str:
        return "\n".join([*map(repr, self.tables), *self.text])

    def _repr_html_(self) -> str:
        return format_html_fragment(self._report)


class EvaluationResult(ExperimentResult):
    """The result of one recipe. It also has the attributes of `ExperimentResult`.

    Attributes
    ----------
    accuracy, std : float
        The accuracy in per cent, and its standard deviation over splits.
    accuracies : list of float
        One per split or fold.
    eer : float or None
        The equal error rate in per cent; None with a single person.
    auc : float or None
        The area under the ROC curve, from 0 to 1.
    groups : dict of str to float
        The accuracy for each value of `group_by`.
    split : str
        A description of the split.
    """

    def __init__(self, report: Report, dataset: Dataset) -> None:
        super().__init__(report, dataset)
        self.data = data = flatten_single_result(report)
        self.accuracy, self.std, self.accuracies = data["accuracy"], data["std"], data["accuracies"]
        self.eer, self.auc = data["eer"], data["auc"]
        self.groups, self.split = data.get("groups", {}), data["split"]
