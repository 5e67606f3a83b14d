"""A report on screen: one of its figures, one of its tables, and its text."""

from collections.abc import Sequence

from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QPlainTextEdit, QStackedWidget

from workbench.gui.overrides import guard_override
from workbench.gui.plots.figure_view import FigureView
from workbench.gui.widgets.controls import ComboBox, describe_widget
from workbench.gui.widgets.layout import create_column, create_panel, create_splitter
from workbench.gui.widgets.placeholder import PlaceholderView, Preview
from workbench.gui.widgets.tables import TableView
from workbench.reporting.report import Chart, Figure, Report, Table

_MIN_FIGURE_HEIGHT = 170  # Only a table that would leave less than this scrolls.
_MIN_TABLE_HEIGHT = 50


def _find_default_table(report: Report) -> int:
    """Prefer the table behind a first figure of groups, since the user asked for those groups."""
    figure, titles = next(iter(report.figures), None), [table.title for table in report.tables]
    is_grouped = isinstance(figure, Chart) and figure.x_categories and figure.title in titles
    return titles.index(figure.title) if figure and is_grouped else 0


def _update_options(box: ComboBox, items: Sequence[Figure | Table], default: int = 0) -> None:
    """Offer the titles of `items`. The choice persists across reports with the same titles."""
    titles = [item.title for item in items]
    if titles != [box.itemText(index) for index in range(box.count())]:
        box.set_options(dict(enumerate(titles)))
        box.set_value(default)


class ReportView(QStackedWidget):
    """Shows `preview` until there is a report."""

    def __init__(self, preview: Preview) -> None:
        super().__init__()
        self.report: Report | None = None
        self.placeholder = PlaceholderView(preview)
        self._figure_box = ComboBox("Shown figure", {}, lambda _: self._show_figure())
        self._table_box = ComboBox("Shown table", {}, lambda _: self._show_table())
        self._figure_box.make_shrinkable()
        self._table_box.make_shrinkable()
        self._figure_view, self._table_view = FigureView("Figure", False), TableView("Report table")
        self._text = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        self._text.setMinimumSize(180, 40)
        describe_widget(self._text, "Report text")
        side = create_column(self._figure_box, self._text, self._table_box, grow=self._text)
        upper = create_splitter((self._figure_view, 11), (create_panel(side), 4))
        self.addWidget(self.placeholder)
        self._splitter = create_splitter((upper, 1), (self._table_view, 0), vertical=True)
        self._splitter.setStretchFactor(0, 1)
        self.addWidget(self._splitter)

    def show_report(self, report: Report | None) -> None:
        if report is self.report:
            return
        self.report = report
        self.setCurrentIndex(report is not None)
        if report is None:
            return
        # The first paragraph is the caption, which matters less than the findings after it.
        self._text.setPlainText("\n\n".join([*report.text[1:], *report.text[:1]]))
        _update_options(self._figure_box, report.figures)
        _update_options(self._table_box, report.tables, _find_default_table(report))
        self._figure_box.setVisible(len(report.figures) > 1)
        self._figure_view.setVisible(bool(report.figures))
        self._table_box.setVisible(len(report.tables) > 1)
        self._table_view.setVisible(bool(report.tables))
        self._show_table()
        self._show_figure()

    def _show_table(self) -> None:
        if self.report and self.report.tables:
            self._table_view.set_table(self.report.tables[self._table_box.currentIndex()])
            self._fit_table()

    def _fit_table(self) -> None:
        """Give the table the height of all its rows."""
        view, available = self._table_view, self.height() - self._splitter.handleWidth()
        view.fit_rows(len(view.table.rows))
        height = min(view.maximumHeight(), max(available - _MIN_FIGURE_HEIGHT, _MIN_TABLE_HEIGHT))
        view.setMinimumHeight(_MIN_TABLE_HEIGHT)
        view.setMaximumHeight(self.maximumHeight())
        self._splitter.setSizes([available - height, height])

    @guard_override
    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit_table()

    def _show_figure(self) -> None:
        if self.report and self.report.figures:
            self._figure_view.show_figure(self.report.figures[self._figure_box.currentIndex()])
