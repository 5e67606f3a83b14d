from itertools import combinations

import numpy as np
import pytest
from PIL import Image, ImageQt
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QColor, QTextDocumentFragment, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QSlider
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier

from testkit.driver import LEFT_BUTTON, NO_MODIFIERS, wait_until
from testkit.images import write_people
from workbench.gui import theme
from workbench.gui.plots.scatter_plot import LiveFace
from workbench.methods.registry import register_method, unregister_method
from workbench.reporting.styles import ORDERED_COLORS

Key, Modifier = Qt.Key, Qt.KeyboardModifier


def get_plot(ui):
    """Return the scatter plot, painted."""
    plot = ui.find_widget("Feature scatter")
    plot.grab()
    return plot


def assert_disjoint(boxes):
    assert not any(first.intersects(second) for first, second in combinations(boxes, 2))


def drag_pointer(widget, pixels, modifiers=NO_MODIFIERS):
    first, *others = (QPoint(round(x), round(y)) for x, y in pixels)
    QTest.mousePress(widget.viewport(), LEFT_BUTTON, modifiers, first)
    for point in others:
        QTest.mouseMove(widget.viewport(), point, 12)  # pyqtgraph drops faster moves.
    QTest.mouseRelease(widget.viewport(), LEFT_BUTTON, modifiers, others[-1])


def test_first_screen_shows_faces_labels_and_a_selected_image(orl):
    plot = get_plot(orl)
    renderer = plot.renderer
    assert len(renderer.prototype_boxes) > 30
    assert len(renderer.label_boxes) > 30
    assert_disjoint([*renderer.prototype_boxes.values(), *renderer.label_boxes.values()])
    (row,) = plot.selected_rows
    assert np.array_equal(orl.find_widget("Face").pixels, orl.state.dataset.faces[row].portrait)
    assert orl.get_items("Closest people")[0].startswith(f"{orl.state.dataset.names[row]},")
    wait_until(lambda: orl.find_widget("Reconstruction").pixels is not None)


def test_zoom_draws_images_as_faces_that_never_overlap(orl):
    assert not get_plot(orl).renderer.face_boxes
    orl.click_button("Zoom in")
    renderer = get_plot(orl).renderer
    assert len(renderer.face_boxes) > 5
    boxes = (renderer.face_boxes, renderer.label_boxes, renderer.prototype_boxes)
    assert_disjoint([box for each in boxes for box in each.values()])
    rect = get_plot(orl).get_plot_rect()
    row, box = next(item for item in renderer.face_boxes.items() if rect.contains(item[1]))
    orl.move_pointer(get_plot(orl), box.topLeft() + QPointF(3, 3), click=True)
    assert orl.state.selected_rows == (row,)
    orl.click_button("Fit all")
    assert not get_plot(orl).renderer.face_boxes


def test_wheel_zooms_and_a_drag_pans_without_selecting(orl):
    plot = get_plot(orl)
    center, width = plot.get_plot_rect().center(), np.ptp(plot.view_box.viewRange()[0])
    wheel = QWheelEvent(
        *(center, plot.viewport().mapToGlobal(center), QPoint(), QPoint(0, 480)),
        *(Qt.MouseButton.NoButton, NO_MODIFIERS, Qt.ScrollPhase.NoScrollPhase, False),
    )
    QApplication.sendEvent(plot.viewport(), wheel)
    assert np.ptp(plot.view_box.viewRange()[0]) < width / 2
    assert get_plot(orl).renderer.face_boxes
    left = plot.view_box.viewRange()[0][0]
    drag_pointer(plot, [(100 + 20 * step, 200) for step in range(6)])
    assert plot.view_box.viewRange()[0][0] < left
    assert orl.state.selected_rows == ()


def test_play_collapses_the_training_images(ui):
    plot, spreads = get_plot(ui), []
    assert not plot.projection.is_training.any()
    ui.find_widget("Transition").valueChanged.connect(
        lambda: spreads.append(plot.projection.compute_training_spread())
    )
    ui.click_button("Play", wait=False)
    wait_until(lambda: spreads and not ui.page.is_playing)
    assert spreads == sorted(spreads, reverse=True)
    assert spreads[0] > 100 * spreads[-1]
    QTest.keyClick(ui.find_widget("Transition"), Key.Key_Home)
    assert plot.projection.axis_titles[0] == "Best plane of the input space, axis 1"


def test_ridge_is_named_when_it_prevents_the_collapse(ui):
    ui.click_button("Training images")
    assert "exact collapse" not in ui.page.get_subtitle()
    ui.type_text("Ridge value", "1")
    ui.wait_until_idle()
    assert ui.page.get_subtitle().startswith("Set Ridge to 0 for an exact collapse.")


def test_each_projection_is_named_on_its_axes(ui):
    plot = get_plot(ui)
    ui.select_option("Projection", "t-SNE")
    assert plot.axes["bottom"].labelText == "t-SNE of the KDCV space, axis 1"
    ui.select_option("Projection", "Chosen features")
    ui.type_text("X feature", "2")
    ui.type_text("Y feature", "1")
    ui.wait_until_idle()
    assert plot.axes["bottom"].labelText == "KDCV feature 2"
    assert plot.projection.points == pytest.approx(ui.state.trial.features[:, [1, 0]])


@pytest.mark.parametrize("uses_button", [True, False])
def test_lasso_selects_the_enclosed_images_for_every_page(orl, uses_button):
    plot = get_plot(orl)
    pixels = plot.map_to_pixels(plot.projection.points)
    (left, top), (right, bottom) = np.quantile(pixels, [0.2, 0.7], axis=0).round()
    if uses_button:
        orl.click_button("Lasso")
    corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
    drag_pointer(plot, corners, NO_MODIFIERS if uses_button else Modifier.ShiftModifier)
    is_inside = ((pixels > (left, top)) & (pixels < (right, bottom))).all(axis=1)
    assert sorted(orl.state.selected_rows) == sorted(plot.projection.rows[is_inside])
    assert len(orl.get_items("Selected faces")) == is_inside.sum() > 10
    orl.show_page("results")
    assert len(orl.find_widget("Matches").get_selected_indices()) == is_inside.sum()


def test_keyboard_selects_extends_and_reconstructs(ui):
    plot, dataset = get_plot(ui), ui.state.dataset
    QTest.keyClick(plot, Key.Key_Right)
    (first,) = ui.state.selected_rows
    QTest.keyClick(plot, Key.Key_Right, Modifier.ShiftModifier)
    assert ui.state.selected_rows[1:] == (first,)
    name = dataset.names[ui.state.current_row]
    QTest.keyClick(plot, Key.Key_P)
    expected_rows = [row for row in ui.state.trial.rows if dataset.names[row] == name]
    assert list(ui.state.selected_rows) == expected_rows
    QTest.keyClick(plot, Key.Key_Up, Modifier.ControlModifier)
    assert (ui.state.selected_rows, ui.get_text("Face caption")) == ((), "An approximate face")
    wait_until(lambda: ui.find_widget("Reconstruction").pixels is not None)


def test_decision_regions_choose_three_people_and_follow_the_kernel_slider(orl):
    orl.click_button("Decision regions")
    plot = get_plot(orl)
    assert len(orl.state.visible_labels) == 3
    QTest.keyClick(orl.find_widget("Transition"), Key.Key_Home)
    orl.wait_until_idle()
    before = plot.regions
    assert np.unique(before.labels).tolist() == orl.state.visible_labels
    QTest.keyClick(orl.find_widget("Gamma scale", QSlider), Key.Key_End)
    orl.wait_until_idle()
    assert (plot.regions.labels != before.labels).mean() > 0.01
    orl.click_button("All")
    assert plot.regions is None


def test_two_people_with_long_names_have_a_plot_and_regions(create_ui, tmp_path):
    write_people(tmp_path, {"<b>" + "A" * 50: 0, "Bob": 1})
    ui = create_ui(tmp_path)
    ui.click_button("Decision regions")
    plot = get_plot(ui)
    assert plot.projection.axis_titles[1].startswith("Jitter")
    assert len(plot.renderer.label_boxes) == 2
    assert np.unique(plot.regions.labels).tolist() == [0, 1]


def test_plugin_without_feature_space_shows_its_input(create_ui, dataset_directory, request):
    register_method("knn", lambda: KNeighborsClassifier(1))
    request.addfinalizer(lambda: unregister_method("knn"))
    ui = create_ui(dataset_directory)
    ui.select_option("Method", "knn")
    assert get_plot(ui).projection.space == "input"
    assert "no feature space" in ui.page.get_subtitle()
    assert not ui.find_widget("Transition").isEnabled()
    ui.show_page("side-by-side", wait=False)
    ui.trigger_recipe_menu("Compare only this")
    assert ui.find_widget("Feature scatter").projection is None
    assert ui.get_key_figures() == {"knn": f"{ui.state.trial.accuracy:.1f}%"}


def find_pixels(plot, color):
    pixels = np.asarray(ImageQt.fromqpixmap(plot.viewport().grab()).convert("RGB"))
    return (pixels == QColor(color).getRgb()[:3]).all(axis=2)


def is_joined(plot, start, label):
    """Return whether the accent color lies along the line from `start` to a prototype."""
    end = plot.projection.prototypes[plot.projection.people == label][0]
    x, y = plot.map_to_pixels(np.linspace(start, end, 40)).astype(int).T
    return find_pixels(plot, theme.get_color("accent"))[y, x].mean() > 0.6


def test_a_selected_image_is_joined_to_its_true_nearest_prototype(orl):
    plot, trial = get_plot(orl), orl.state.trial
    projection, nearest = plot.projection, cdist(trial.features, trial.model.prototypes).argmin(1)
    distances = cdist(projection.points, projection.prototypes)
    index = distances[np.arange(len(nearest)), nearest].argmax()
    assert distances[index].argmin() != nearest[index]
    assert not is_joined(plot, projection.points[index], nearest[index])
    orl.state.select_rows([int(trial.rows[index])])
    assert is_joined(plot, projection.points[index], nearest[index])


def test_a_live_face_is_joined_to_its_nearest_prototype_without_a_new_layer(orl, monkeypatch):
    plot, prototypes = get_plot(orl), orl.state.trial.model.prototypes
    far = cdist(plot.projection.prototypes[:1], plot.projection.prototypes).argmax()
    wait_until(lambda: not get_plot(orl).renderer.sprites.is_incomplete)
    monkeypatch.setattr(plot.renderer, "paint_scene", None)
    for label, other in ((0, far), (far, 0)):
        features = 0.7 * prototypes[label] + 0.3 * prototypes[other]
        plot.show_live_faces({7: LiveFace(features, None, "")})
        assert is_joined(plot, plot.projection.transform_points(features), label)


def test_rotation_shows_other_dimensions_and_returns(orl):
    plot, slider = get_plot(orl), orl.find_widget("Rotation")
    before = plot.projection
    QTest.keyClick(slider, Key.Key_PageUp)
    orl.wait_until_idle()
    assert plot.projection.axis_titles[0] == "Best plane turned by 90°, axis 1"
    assert np.abs(plot.projection.points - before.points).mean() > 0.3
    QTest.keyClick(slider, Key.Key_Home)
    orl.wait_until_idle()
    assert np.abs(plot.projection.points - before.points).mean() < 0.1


def test_a_metadata_field_colors_the_images_the_legend_and_the_export(create_ui, dataset_directory):
    paths = sorted(path for path in dataset_directory.glob("*/*"))
    lines = [
        f"{path.relative_to(dataset_directory).as_posix()},{path.parent.name},{index % 2 * 30}"
        for index, path in enumerate(paths)
    ]
    (list_path := dataset_directory / "list.csv").write_text(
        "\n".join(["path,name,<b>angle", *lines])
    )
    ui = create_ui(list_path)
    colors = ORDERED_COLORS[0], ORDERED_COLORS[-1]
    assert not any(find_pixels(get_plot(ui), color).any() for color in colors)
    ui.select_option("Colour", "<b>angle")
    assert all(find_pixels(get_plot(ui), color).any() for color in colors)
    legend = QTextDocumentFragment.fromHtml(ui.get_text("Legend")).toPlainText()
    assert legend.split()[-5:] == ["<b>angle:", "●", "0", "■", "30"]
    labels = [series.label for series in ui.page.get_report().figures[0].series]
    assert labels[:3] == ["<b>angle 0", "<b>angle 30", "Prototype"]


def test_export_writes_the_plot_and_its_table(ui, tmp_path):
    ui.click_button("Training images")
    chart, basis = ui.page.get_report().figures
    assert basis is ui.find_widget("Basis images").montage
    assert {series.kind for series in chart.series} >= {"training", "points", "prototypes"}
    assert "Gabor features" in chart.caption
    for entry, name in (("Figure:", "f.png"), ("Table:", "t.tex")):
        ui.queue_answers(tmp_path / name)
        ui.trigger_menu("Export", entry)
    with Image.open(tmp_path / "f.png") as image:
        assert image.width > 1000
    assert "Ann" in (tmp_path / "t.tex").read_text()
