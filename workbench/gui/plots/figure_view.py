"""Any report figure in one widget."""

from collections.abc import Sequence

from PySide6.QtCore import QTimer
from PySide6.QtGui import QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QGridLayout, QStackedWidget, QWidget

from workbench.gui.overrides import guard_override
from workbench.gui.plots.chart_plot import ChartPlot
from workbench.gui.plots.heat_map_view import HeatMapView
from workbench.gui.plots.legend import LegendLayout
from workbench.gui.widgets.gallery import FaceGallery, Tile
from workbench.gui.widgets.layout import create_column, create_panel
from workbench.reporting.report import Chart, Figure, HeatMap, Montage, Panels, Series


class _SharedLegend(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Legend")
        self.set_series(())

    def set_series(self, series: Sequence[Series]) -> None:
        self.series = series
        self._layout = LegendLayout(series, self.fontMetrics(), self.width())
        self.setFixedHeight(self._layout.height)
        self.update()

    @guard_override
    def resizeEvent(self, event: QResizeEvent) -> None:
        self.set_series(self.series)

    @guard_override
    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self._layout.draw_entries(painter, 0)


class FigureView(QStackedWidget):
    """Shows a chart, chart panels, a heat map or a gallery. Each child is named `name`."""

    def __init__(self, name: str = "Figure", shows_title: bool = True) -> None:
        super().__init__()
        self.figure: Figure | None = None
        self._name, self._shows_title = name, shows_title
        self._plots: list[ChartPlot] = []
        self._grid, self._legend = QGridLayout(), _SharedLegend()
        self._chart_panel = create_panel(create_column(self._grid, self._legend, grow=self._grid))
        self._heat_map_view, self._gallery = HeatMapView(name), FaceGallery(name, image_height=84)
        for widget in (self._chart_panel, self._heat_map_view, self._gallery):
            self.addWidget(widget)
        # Creating a plot takes tens of milliseconds, so each event loop iteration creates one.
        self._creation_timer = QTimer(self, singleShot=True, interval=1)
        self._creation_timer.timeout.connect(self._draw_figure)

    def show_figure(self, figure: Figure | None) -> None:
        self.figure = figure
        self._draw_figure()

    def _draw_figure(self) -> None:
        match figure := self.figure:
            case None:
                self._show_charts([])
            case Chart():
                self._show_charts([figure])
            case Panels():
                self._show_charts(figure.charts)
            case HeatMap():
                self._heat_map_view.show_heat_map(figure)
                self.setCurrentWidget(self._heat_map_view)
            case Montage():
                self._show_gallery(figure)

    def _show_charts(self, charts: Sequence[Chart]) -> None:
        if len(self._plots) < len(charts):
            self._plots.append(ChartPlot(self._name))
            self._creation_timer.start()
            return
        is_single = len(charts) == 1
        row_count = 1 if len(charts) <= 3 else 2 if len(charts) <= 10 else 3
        column_count = -(-len(charts) // row_count)
        for index, plot in enumerate(self._plots):
            self._grid.removeWidget(plot)
            if index < len(charts):
                self._grid.addWidget(plot, *divmod(index, column_count))
                plot.show_chart(charts[index], self._shows_title or not is_single, is_single)
            plot.setVisible(index < len(charts))
        self._legend.set_series([s for chart in charts for s in chart.series if not is_single])
        self._legend.setVisible(not is_single)
        self.setCurrentWidget(self._chart_panel)

    def _show_gallery(self, gallery: Montage) -> None:
        """Each column of the figure is one item, so that related images stay together."""
        pairs = zip(gallery.images, gallery.captions, strict=True)
        tiles = [Tile(image, [caption]) for image, caption in pairs]
        column_count = min(gallery.columns, len(tiles))
        self._gallery.set_tile_count(-(-len(tiles) // max(column_count, 1)))
        self._gallery.set_item_list([tiles[index::column_count] for index in range(column_count)])
        self.setCurrentWidget(self._gallery)
