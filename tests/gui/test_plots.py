from itertools import combinations

import numpy as np
import pytest
from PIL import ImageQt
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor
from scipy.stats import norm

from workbench.gui.plots.chart_plot import ChartPlot
from workbench.gui.plots.heat_map_view import HeatMapView
from workbench.gui.plots.label_layout import place_labels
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
    boxes, choices = place_labels(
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


def test_coinciding_curves_are_all_visible(qtbot):
    x = np.linspace(0, 1, 100)
    series = [Series(str(index), x, x, get_curve_style(index)) for index in range(3)]
    plot = show_widget(qtbot, ChartPlot("Chart"))
    plot.show_chart(Chart("", "x", "y", series))
    pixels = np.array(ImageQt.fromqpixmap(plot.grab(plot.get_plot_rect().toRect())).convert("RGB"))
    for each in series:
        distances = np.abs(pixels.astype(int) - QColor(each.style.color).getRgb()[:3]).max(axis=2)
        assert (distances < 25).sum() > 60


def test_probit_and_log_axes_position_their_ticks(qtbot):
    values = np.array([0.1, 1, 10, 50])
    series = [Series("", values, values, get_curve_style(0))]
    plot = show_widget(qtbot, ChartPlot("Chart"))
    plot.show_chart(Chart("", "x", "y", series, x_scale="probit", y_scale="log"))
    for side, transform in (("bottom", lambda v: norm.ppf(v / 100)), ("left", np.log10)):
        (ticks,) = plot.axes[side]._tickLevels
        assert len(ticks) >= 3
        for position, text in ticks:
            assert position == pytest.approx(transform(float(text)))


@pytest.mark.parametrize("x", [[], [1.0], [np.nan, 2, np.inf]])
def test_degenerate_series_keep_a_finite_range(qtbot, x):
    x = np.array(x)
    plot = show_widget(qtbot, ChartPlot("Chart"))
    plot.show_chart(Chart("", "x", "y", [Series("a", x, x, get_curve_style(0), band=(x, x))]))
    plot.grab()
    assert (np.diff(plot.view_box.viewRange()) > 0).all()


def test_large_heat_map_scrolls_to_the_cursor(qtbot):
    names = [f"Person {index}" for index in range(200)]
    view = show_widget(qtbot, HeatMapView("Matrix", scrollable=True))
    view.show_heat_map(HeatMap("", np.eye(200, dtype=int), names, names, "x", "y", "Images"))
    view.set_current_cell((199, 150))
    view.grab()
    assert view.get_cell_rect(199, 150).height() >= 10
    assert QRectF(view.viewport().rect()).contains(view.get_cell_rect(199, 150))
