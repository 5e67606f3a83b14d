"""Any report figure in one widget, drawn by the renderer that exports it."""

from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
from PySide6.QtCore import QTimer
from PySide6.QtGui import QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QSizePolicy, QToolTip, QWidget

from workbench.gui import theme
from workbench.gui.overrides import guard_override
from workbench.gui.widgets.controls import format_tooltip
from workbench.gui.widgets.image_grid import ImageGrid
from workbench.gui.widgets.images import draw_image
from workbench.gui.widgets.layout import create_column
from workbench.reporting.figure_options import ScreenOptions
from workbench.reporting.report import Figure, Montage
lazy from workbench.reporting import figures

_LOGICAL_DPI = 96
_POLL_INTERVAL_MS = 10
_FONT_SCALE = 0.88  # Matplotlib's font is wider than the interface's.


class FigureView(QWidget):
    """Shows `figure`, and the value under the pointer. A montage goes to `image_grid`.

    One drawing runs at a time, in a thread; the previous `image` stays until it has finished. It
    is not a job, since Cancel must not leave a result without its image.
    """

    def __init__(self, name: str = "Figure", shows_title: bool = True) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setMouseTracking(True)
        self.setMinimumSize(150, 110)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.figure: Figure | None = None
        self.image: figures.StyledFigure | None = None
        self.image_grid = ImageGrid(name)
        self.setLayout(create_column(self.image_grid))
        self.image_grid.hide()
        self._shows_title = shows_title
        self._request: tuple[Figure, ScreenOptions] | None = None
        self._future: Future[figures.StyledFigure] | None = None
        self._poll_timer = QTimer(self, singleShot=True, interval=_POLL_INTERVAL_MS)
        self._poll_timer.timeout.connect(self._collect_image)

    @property
    def is_rendering(self) -> bool:
        return self._future is not None

    def show_figure(self, figure: Figure | None) -> None:
        self.figure = figure
        self.setAccessibleDescription(figure.title if figure else "")
        self.image_grid.show_montage(figure if isinstance(figure, Montage) else None)
        self.image_grid.setVisible(isinstance(figure, Montage))
        self.update()

    def _request_image(self, figure: Figure) -> None:
        options = ScreenOptions(
            self.width() / _LOGICAL_DPI,
            self.height() / _LOGICAL_DPI,
            _LOGICAL_DPI * self.devicePixelRatioF(),
            _FONT_SCALE * self.fontInfo().pixelSize() * 72 / _LOGICAL_DPI,
            self._shows_title,
            theme.get_color("text").name(),
            theme.get_color("base").name(),
            theme.get_color("accent").name(),
        )
        if not self.is_rendering and self._request != (figure, options):
            self._request = figure, options
            executor = ThreadPoolExecutor(1, "figure")
            # The lambda defers the slow import of Matplotlib to the thread.
            self._future = executor.submit(lambda: figures.render_screen_image(figure, options))
            executor.shutdown(wait=False)
            self._poll_timer.start()

    def _collect_image(self) -> None:
        future = self._future
        if future is None or not future.done():
            self._poll_timer.start()
            return
        self._future = self.image = None
        self.update()
        self.image = future.result()

    @guard_override
    def paintEvent(self, event: QPaintEvent) -> None:
        if self.figure is None or isinstance(self.figure, Montage):
            self._request = self.image = None
            return
        self._request_image(self.figure)
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), theme.get_color("base"))
            if self.image:
                draw_image(painter, self.rect(), self.image.pixels)

    @guard_override
    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self.image:
            scale = self.image.pixels.shape[1] / self.width()
            text = self.image.describe_position(*scale * np.array(event.position().toTuple()))
            QToolTip.showText(event.globalPosition().toPoint(), text and format_tooltip(text), self)
