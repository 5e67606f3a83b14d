from itertools import combinations

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QRectF, Qt
from PySide6.QtGui import QColor
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QToolTip
from scipy.stats import norm

from testkit.driver import wait_until
from workbench.gui import theme
from workbench.gui.plots.figure_view import FigureView
from workbench.gui.plots.heat_map_view import HeatMapView
from workbench.gui.plots.label_layout import position_labels
from workbench.gui.plots.scatter_renderer import compute_ellipse
from workbench.reporting.report import Chart, HeatMap, Series
from workbench.reporting.styles import get_curve_style


def show_widget(qtbot, widget):
    qtbot.addWidget(widget)
    widget.resize(600, 400)
    widget.show()
    return widget


@pytest.mark.parametrize("seed", range(8))
def test_labels_stay_in_bounds_and_never_overlap(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(2, 60)
    anchors = rng.normal((250, 200), rng.uniform(1, 120), (count, 2))
    sizes, bounds = rng.uniform(12, 80, (count, 2)), np.array([0, 0, 500, 400])
    occupied = np.array([[240.0, 150, 300, 190]])
    boxes, choices = position_labels(
        anchors, 0 * anchors, sizes, bounds, anchors, occupied, np.full(count, -1)
    )
    rects = [QRectF(*box[:2], *(box[2:] - box[:2])) for box in [*boxes[choices >= 0], *occupied]]
    assert len(rects) > 2
    assert all(QRectF(*bounds.tolist()).contains(rect) for rect in rects)
    assert not any(first.intersects(second) for first, second in combinations(rects, 2))


def test_ellipse_follows_the_covariance_eigenvectors():
    points = np.random.default_rng(0).normal(size=(30, 2)) @ [[3, 1], [0, 0.5]]
    center, radii, angle = compute_ellipse(points)
    values, vectors = np.linalg.eigh(np.cov(points.T))
    assert center == pytest.approx(points.mean(axis=0))
    assert radii == pytest.approx(2 * np.sqrt(values[::-1]))
    assert np.tan(np.radians(angle)) == pytest.approx(vectors[1, 1] / vectors[0, 1])


def render_figure(qtbot, figure):
    view = show_widget(qtbot, FigureView())
    view.show_figure(figure)
    wait_until(lambda: view.image)
    return view


def find_pixels(view, color):
    """Return the (x, y) of the pixels of `color` above the legend."""
    pixels = view.image.pixels[:-30, :, :3].astype(int)
    return np.argwhere(np.abs(pixels - QColor(color).getRgb()[:3]).max(axis=2) < 25)[:, ::-1]


def test_coinciding_curves_are_all_visible_on_the_theme_background(qtbot):
    x = np.linspace(0, 1, 100)
    series = [Series(str(index), x, x, get_curve_style(index)) for index in range(3)]
    view = render_figure(qtbot, Chart("", "x", "y", series))
    assert view.image.pixels.shape == (400, 600, 4)
    assert tuple(view.image.pixels[0, 0]) == theme.get_color("base").getRgb()
    assert all(len(find_pixels(view, each.style.color)) > 60 for each in series)


def test_probit_and_log_axes_position_points_and_the_pointer_reads_them(qtbot):
    values = np.array([0.1, 1, 20])
    series = [
        Series(name, values[[index]], values[[index]], get_curve_style(index))
        for index, name in enumerate("ABC")
    ]
    view = render_figure(qtbot, Chart("", "x", "y", series, x_scale="probit", y_scale="log"))
    centers = np.array([find_pixels(view, each.style.color).mean(axis=0) for each in series])
    expected = np.c_[norm.ppf(values / 100), np.log10(values)]
    assert np.divide(*np.diff(centers, axis=0)) == pytest.approx(
        np.divide(*np.diff(expected, axis=0)), rel=0.03
    )
    QTest.mouseMove(view, QPoint(*centers[1].astype(int) + 3))
    assert "B: 1 at 1" in wait_until(QToolTip.text, 20)
    QTest.mouseMove(view, QPoint(2, 2))
    wait_until(lambda: not QToolTip.isVisible(), 20)


def test_the_pointer_reads_a_heat_map_cell(qtbot):
    heat_map = HeatMap("", np.array([[0, 9], [0, 0]]), ["a", "b"], ["c", "d"], "x", "y", "Images")
    view = render_figure(qtbot, heat_map)
    position = np.median(find_pixels(view, theme.get_color("accent")), axis=0)
    assert view.image.describe_position(*position) == "y c, x b: 9"


@pytest.mark.parametrize("x", [[], [np.nan, 2, np.inf]])
def test_degenerate_series_are_drawn(qtbot, x):
    x = np.array(x)
    series = [Series("a", x, x, get_curve_style(0), band=(x, x))]
    view = render_figure(qtbot, Chart("", "x", "y", series))
    assert view.image.describe_position(0, 0) == ""


def test_the_last_of_many_figures_is_the_one_drawn(qtbot):
    view = render_figure(qtbot, Chart("First", "x", "y", []))
    for index in range(5):
        view.show_figure(last := Chart(str(index), "x", "y", []))
        view.repaint()
    wait_until(lambda: list(view.image.sources.values()) == [last], 30)


def test_large_heat_map_scrolls_to_the_cursor(qtbot):
    names = [f"Person {index}" for index in range(200)]
    view = show_widget(qtbot, HeatMapView("Matrix"))
    view.show_heat_map(HeatMap("", np.eye(200, dtype=int), names, names, "x", "y", "Images"))
    view.grab()
    view.setCurrentCell(199, 150)
    assert view.rowHeight(199) >= 10
    assert view.viewport().rect().contains(view.visualRect(view.currentIndex()))
    QTest.keyClick(view, Qt.Key.Key_Up)
    with qtbot.waitSignal(view.cell_activated) as signal:
        QTest.keyClick(view, Qt.Key.Key_Return)
    assert signal.args == [198, 150]
