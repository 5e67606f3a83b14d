"""Exporting what the current page shows."""

import json
from dataclasses import asdict
from functools import partial
from operator import setitem

from PySide6.QtWidgets import QApplication, QDialog, QDialogButtonBox, QWidget

from workbench.app.jobs import JobScope
from workbench.app.state import AppState
from workbench.gui import dialogs
from workbench.gui.page import Export, Page
from workbench.gui.settings import get_settings, get_text_setting
from workbench.gui.widgets.controls import ComboBox, create_checkbox, create_label
from workbench.gui.widgets.layout import create_column, create_field
from workbench.reporting.figure_options import WIDTHS, FigureOptions
from workbench.utils.errors import WorkbenchError
from workbench.utils.files import write_text
lazy from workbench.evaluation.summaries import write_features
lazy from workbench.reporting import export
lazy from workbench.reporting.tables import create_file_stem

_Button = QDialogButtonBox.StandardButton
_FIGURE_FLAGS = {
    "has_title": ("Title", "Omit it if your document gives the figure a title."),
    "has_caption": ("Caption", "A line that names the features, kernel and split."),
    "is_grayscale": ("Greyscale", "Tell curves apart by dashes and symbols alone."),
}


def get_figure_options() -> FigureOptions:
    try:
        return FigureOptions(**json.loads(get_text_setting("figure_options", "{}")))
    except TypeError, ValueError:
        return FigureOptions()


def edit_figure_options(parent: QWidget) -> None:
    values = asdict(get_figure_options())
    dialog = QDialog(parent)
    dialog.setWindowTitle("Figure options")
    titles = {key: title for key, (title, _) in WIDTHS.items()}
    width = ComboBox("Width", titles, partial(setitem, values, "width"))
    width.set_value(values["width"])
    checkboxes = [
        create_checkbox(title, partial(setitem, values, name), values[name], tooltip)
        for name, (title, tooltip) in _FIGURE_FLAGS.items()
    ]
    buttons = QDialogButtonBox(_Button.Ok | _Button.Cancel)
    buttons.accepted.connect(dialog.accept)
    buttons.rejected.connect(dialog.reject)
    note = create_label("These apply to every exported figure and report.", "muted")
    layout = create_column(note, create_field("Width", width), *checkboxes, buttons, spacing=10)
    layout.setContentsMargins(16, 14, 16, 14)
    dialog.setLayout(layout)
    if dialog.exec():
        get_settings().setValue("figure_options", json.dumps(values))
    dialog.deleteLater()


def _get_optional_command(page: Page) -> str:
    try:
        return page.get_command()
    except WorkbenchError:  # Edited faces have no command; the fingerprint still identifies them.
        return ""


def list_exports(page: Page) -> list[tuple[str, Export]]:
    """Return (kind, export) for everything that `page` can write."""
    page.refresh()
    state, options = page.state, get_figure_options()
    entries = []
    if page.is_current and (report := page.get_report()):
        for figure in report.figures:
            write = partial(export.write_figure, figure=figure, options=options)
            entries.append(("Figure", Export(figure.title, export.FIGURE_FORMATS, write)))
        for table in report.tables:
            write = partial(export.write_table, table=table)
            entries.append(("Table", Export(table.title, export.TABLE_FORMATS, write)))
        if bibtex := report.bibtex:
            references = Export("References", {"bib": "BibTeX"}, lambda p: write_text(p, bibtex))
            entries.append(("", references))
        if dataset := page.get_report_dataset():
            command = _get_optional_command(page)
            write = partial(
                export.write_html, report=report, dataset=dataset, command=command, options=options
            )
            entries.append(("Report", Export(report.title, {"html": "Web page"}, write)))
    if page.is_current:
        entries += [("", each) for each in page.get_exports()]
    if state.trial and not state.is_iterating:
        write = partial(write_features, trial=state.trial, cache=state.cache)
        entries.append(("Arrays", Export("Features", {"npz": "NumPy arrays"}, write)))
    return entries


def export_file(parent: QWidget, state: AppState, entry: Export) -> None:
    """Ask for a path, and write `entry` to it in the background."""
    stem = create_file_stem(entry.title)
    if path := dialogs.choose_output_path(parent, "Export", stem, entry.formats):
        state.jobs.submit(
            f"export {path}",
            partial(entry.write, path),
            lambda _: state.post_status(f"Wrote {path}."),
            scope=JobScope.WRITE,
        )


def copy_command(page: Page) -> None:
    page.refresh()
    command = page.get_command()
    QApplication.clipboard().setText(command)
    page.state.post_status(f"Copied: {command}")
