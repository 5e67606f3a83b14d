"""The side panel, the people list and the header."""

import time

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QSlider

from testkit.driver import wait_until
from testkit.images import get_sample_image, write_people
from workbench.gui.page_table import PAGES
from workbench.gui.window import MainWindow
from workbench.methods.registry import METHODS, unregister_method
from workbench.recognition.trial import run_trial
from workbench.utils.progress import check_cancelled

NEIGHBOR_PLUGIN = """
from sklearn.neighbors import KNeighborsClassifier
from workbench import register_method
register_method("neighbor", lambda: KNeighborsClassifier(1))
"""


@pytest.fixture
def condition_ui(create_ui, tmp_path):
    """Three people with file names as in the Yale database, which gives a `condition` field."""
    (directory := tmp_path / "yale").mkdir()
    for person in range(3):
        for index, condition in enumerate(["glasses", "happy", "sad", "wink"]):
            path = directory / f"subject0{person + 1}.{condition}"
            get_sample_image(person, index).save(path, "GIF")
    return create_ui(directory)


def get_conditions(dataset, rows):
    return {dataset.faces[row].metadata["condition"] for row in rows}


def test_each_method_trains_by_clicking(ui):
    ui.select_option("Features", "Pixels")
    for method in ["DCV", "KPCA+LDA", "ICA", "KICA", "KDCV"]:
        ui.select_option("Method", method, wait=False)
        ui.click_button("Train")
        trial = ui.state.trial
        assert ui.get_text("Subtitle").startswith(f"{method}, ")
        assert ui.get_key_figures()["Accuracy"] == f"{100 * trial.is_correct.mean():.1f}%"
        assert ui.page.plot.projection.points.shape[1] == 2


def test_a_slider_retrains_and_the_points_move_a_little(ui):
    before = ui.page.plot.projection.points
    QTest.keyClick(ui.find_widget("Gamma scale", QSlider), Qt.Key.Key_PageUp)
    ui.wait_until_idle()
    assert ui.state.trial.recipe.parameters["gamma_scale"] == 2
    assert ui.get_text("Gamma scale value") == "2"
    assert 0 < np.abs(ui.page.plot.projection.points - before).mean() < 0.15


def test_kica_redraws_as_it_iterates_and_cancel_restores_the_last_result(orl, monkeypatch):
    def train_until_cancelled(*arguments):
        while True:
            run_trial(*arguments)

    monkeypatch.setattr("workbench.app.training.run_trial", train_until_cancelled)
    before, drawn_trials = orl.state.trial, set()
    orl.select_option("Method", "KICA", wait=False)
    wait_until(lambda: drawn_trials.add(orl.state.trial) or len(drawn_trials - {before}) >= 2)
    wait_until(lambda: orl.get_key_figures()["Training time"] == "Iterating…")
    orl.press_shortcut(Qt.Key.Key_Escape)
    assert orl.state.trial is before
    orl.wait_until_idle()
    assert orl.get_text("Subtitle").startswith("KDCV")
    assert orl.find_widgets("Stale marker")


def test_preprocessing_and_image_size_reach_the_model(ui):
    assert not ui.find_widgets("Features")
    ui.click_button("Advanced")
    ui.select_option("Features", "Pixels")
    ui.select_option("Preprocess", "Tan-Triggs")
    ui.type_text("Image size", "23x28")
    ui.wait_until_idle()
    assert ui.get_text("Image size") == "23x28"
    assert "--preprocess tan-triggs --image-size 23x28" in ui.copy_command()
    assert ui.state.trial.recipe.image_dimensions == (23, 28)


def test_the_split_can_be_chosen(ui):
    ui.select_option("Split", "First N")
    ui.type_text("Train per person", "3")
    ui.wait_until_idle()
    assert ui.state.trial.rows.tolist() == [3, 7, 11]


def test_a_given_split_is_selected_and_named(create_ui, tmp_path):
    write_people(tmp_path / "d/train", {"Ann": 0, "Bob": 1}, 3)
    write_people(tmp_path / "d/test", {"Ann": 0, "Bob": 1}, 1, lambda p, _: get_sample_image(p, 9))
    ui = create_ui(tmp_path / "d")
    assert ui.find_widget("Split").currentText() == "Given split"
    assert "the given train/test split" in ui.get_text("Subtitle")
    assert not ui.find_widgets("Train per person")


def test_a_preset_holds_out_the_chosen_fold(condition_ui):
    ui = condition_ui
    ui.select_option("Split", "Leave one condition out")
    ui.select_option("Fold", "sad")
    assert get_conditions(ui.state.dataset, ui.state.trial.rows) == {"sad"}
    assert "fold 3 of 4 (sad)" in ui.get_text("Subtitle")


def test_metadata_values_choose_both_sides(condition_ui):
    ui, dataset = condition_ui, condition_ui.state.dataset
    ui.select_option("Split", "By metadata")
    for name, row in (("Train where", 1), ("Test where", 3)):
        menu = ui.find_widget(name).menu()
        menu.popup(ui.window.pos())
        view = ui.find_widget(f"{name} values")
        view.setCurrentRow(row)
        QTest.keyClick(view, Qt.Key.Key_Space)
        menu.hide()
    ui.wait_until_idle()
    assert get_conditions(dataset, ui.state.trial.model.rows) == {"glasses", "happy"}
    assert get_conditions(dataset, ui.state.trial.rows) == {"wink"}
    assert "--train-where condition=glasses,happy --test-where condition=wink" in ui.copy_command()


def test_the_people_list_searches_and_toggles_by_mouse_and_keyboard(orl):
    state = orl.state
    orl.type_text("Search people", "S3")
    assert orl.get_items("People") == ["s3", *(f"s{number}" for number in range(30, 40))]
    orl.click_button("First 5")
    assert state.visible_labels == [2, 29, 30, 31, 32]
    orl.click_item("People", 0)
    assert (state.visible_labels, orl.get_text("People shown")) == ([29, 30, 31, 32], "4 of 40")
    for key in (Qt.Key.Key_End, Qt.Key.Key_Space):
        QTest.keyClick(orl.find_widget("People"), key)
    assert state.visible_labels == [29, 30, 31, 32, 38]
    orl.click_button("Hardest")
    wrong_labels = state.trial.true_labels[~state.trial.is_correct]
    assert len(state.visible_labels) == 5
    assert set(wrong_labels) <= set(state.visible_labels)
    orl.show_page("runs")
    assert not orl.find_widgets("People")


def test_bad_input_gives_a_plain_message_and_leaves_the_result(ui, tmp_path):
    (tmp_path / "empty").mkdir()
    ui.select_option("Kernel", "Polynomial")
    before = ui.state.trial
    for action, cause in [
        (lambda: ui.drop_paths(tmp_path / "empty"), "no images"),
        (lambda: ui.type_text("Ridge value", "-1"), "ridge must be"),
        (lambda: ui.type_text("Degree value", "999"), "overflow"),
    ]:
        action()
        ui.wait_until_idle()
        assert cause in ui.get_message()
        assert ui.state.trial is before
    assert ui.get_text("Ridge value") == "0.0001"
    ui.type_text("Degree value", "2")
    assert ui.get_message() == ""


def test_a_plugin_file_adds_a_method_and_a_broken_one_harms_nothing(ui, tmp_path, request):
    (tmp_path / "broken.py").write_text("raise RuntimeError('unfinished')")
    (tmp_path / "centroid.py").write_text(NEIGHBOR_PLUGIN)
    ui.queue_answers(tmp_path / "broken.py")
    ui.trigger_menu("File", "Load plug-in")
    assert "unfinished" in ui.get_message()
    ui.queue_answers(tmp_path / "centroid.py")
    request.addfinalizer(lambda: unregister_method("neighbor"))
    ui.trigger_menu("File", "Load plug-in")
    ui.select_option("Method", "neighbor")
    assert ui.state.trial.recipe.method == "neighbor"
    assert "centroid.py" in ui.copy_command()


def test_an_unexpected_error_shows_details_and_loses_nothing(ui, monkeypatch):
    before = ui.state.trial
    monkeypatch.setattr("workbench.app.training.run_trial", lambda *_: 1 / 0)
    ui.click_button("Train", wait=False)
    wait_until(lambda: ui.unexpected_errors)
    MainWindow.show_unexpected_error(ui.window, ui.unexpected_errors.pop())
    ui.click_button("Copy details", wait=False)
    assert "ZeroDivisionError" in QApplication.clipboard().text()
    assert ui.state.trial is before


def test_a_method_keeps_its_settings_and_the_comparison_uses_them(ui):
    ui.select_option("Kernel", "Laplacian")
    ui.click_item("Recipes", 1)
    ui.wait_until_idle()
    assert (ui.state.trial.recipe.method, ui.find_widget("Method").currentText()) == ("dcv", "DCV")
    assert not ui.find_widgets("Kernel")
    ui.select_option("Method", "KDCV")
    assert ui.get_items("Recipes")[:2] == ["KDCV, Laplacian", "DCV"]
    ui.show_page("side-by-side", wait=False)
    view = ui.find_widget("Recipes")
    for row in (2, 3, 4):
        position = view.visualItemRect(view.item(row)).topLeft() + QPoint(10, 10)
        ui.move_pointer(view, position, click=True)
    ui.click_item("Recipes", 0)
    ui.wait_until_idle()
    recipes = ui.page.get_report().recipes
    assert [(each["method"], each.get("kernel")) for each in recipes] == [
        ("kdcv", "laplacian"),
        ("dcv", None),
    ]


def test_a_value_stops_with_its_page_and_after_cancel_until_resumed(ui, monkeypatch):
    start_count = 0

    def fit_until_cancelled(*_):
        nonlocal start_count
        start_count += 1
        while True:
            check_cancelled()
            time.sleep(0.002)

    with monkeypatch.context() as patch:
        patch.setattr("workbench.gui.pages.face_inspector.PreImageRegressor", fit_until_cancelled)
        ui.click_button("Train", wait=False)
        wait_until(lambda: start_count == 1)
        ui.show_page("runs")  # Waits until no job runs.
        ui.show_page("scatter", wait=False)
        wait_until(lambda: start_count == 2)
        ui.press_shortcut(Qt.Key.Key_Escape)
        ui.show_page("runs")
        ui.show_page("scatter")
        ui.click_button("Training images")
    assert (start_count, ui.find_widget("Reconstruction").pixels) == (2, None)
    ui.click_button("Resume")
    assert ui.find_widget("Reconstruction").pixels is not None
    assert ui.get_text("Reconstruction caption").startswith("Regression\nerror ")
    assert not ui.find_widgets("Resume")


def test_a_model_offers_to_load_its_plugin_whose_parameters_are_in_the_form(ui, tmp_path, request):
    (plugin_path := tmp_path / "neighbor.py").write_text(NEIGHBOR_PLUGIN)
    request.addfinalizer(lambda: unregister_method("neighbor"))
    ui.queue_answers(plugin_path)
    ui.trigger_menu("File", "Load plug-in")
    ui.select_option("Method", "neighbor")
    ui.type_text("n_neighbors value", "2")
    ui.queue_answers(tmp_path / "team.fwm")
    ui.trigger_menu("File", "Save model")
    unregister_method("neighbor")
    ui.open_path(tmp_path / "team.fwm")
    assert "neighbor" not in METHODS
    assert ui.get_message().count("plug-in") == 1
    ui.queue_answers(plugin_path.copy(tmp_path / "copy.py"))  # A loaded file is not run again.
    ui.click_button("Load plug-in…")
    assert ui.state.trial.recipe.parameters["n_neighbors"] == 2
    assert (ui.get_text("n_neighbors value"), ui.get_message()) == ("2", "")
    assert not ui.window.isWindowModified()


def test_every_page_works_on_a_feature_matrix_or_says_that_it_needs_images(create_ui, tmp_path):
    labels = np.repeat([0, 1, 2], 6)
    features = np.random.default_rng(0).normal(size=(18, 7)) + 5 * np.eye(3, 7)[labels]
    np.savez(tmp_path / "features.npz", X=features, y=labels)
    ui = create_ui(tmp_path / "features.npz")
    assert ui.page.plot.projection is not None
    ui.click_button("Advanced")
    assert [name for name in ("Finder", "Mirror", "Normalize") if ui.find_widgets(name)] == [
        "Normalize"
    ]
    unavailable_keys = set()
    for key in PAGES:
        ui.show_page(key)
        assert ui.get_message() == "", key
        if any("needs images" in each.text() for each in ui.find_widgets("Placeholder status")):
            unavailable_keys.add(key)
    assert {"identify", "live"} <= unavailable_keys
    assert not {"scatter", "results", "side-by-side", "experiments"} & unavailable_keys
