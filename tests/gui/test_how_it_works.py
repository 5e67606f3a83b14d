"""The lessons and the occlusion dialog, through clicks and keys."""

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QPushButton, QSlider

from testkit.driver import wait_until
from workbench.app.experiments.recipe_set import RecipeSet
from workbench.gui.occlusion_dialog import open_recognizer_occlusion, open_trial_occlusion


def get_figure(page):
    return page.step_view.figure_views[0].figure


def click_dialog_button(dialog, text):
    button = next(each for each in dialog.findChildren(QPushButton) if each.text() == text)
    QTest.mouseClick(button, Qt.MouseButton.LeftButton)


@pytest.mark.parametrize("key", ["discriminants", "components"])
def test_next_step_shows_every_step_within_a_small_window(ui, key):
    ui.window.resize(960, 600)
    page = ui.show_page(key)
    for step in page.steps:
        assert ui.get_text("Step text") == step.text
        assert ui.get_text("Observation") == page.step_view.result.observation
        assert get_figure(page).title == page.get_report().figures[0].title
        assert page.step_view.figure_views[0].height() >= 150
        assert ui.window.size().toTuple() == (960, 600)
        if step is not page.steps[-1]:
            ui.click_button("Next step")
    assert not ui.find_widget("Next step").isEnabled()


def test_kernel_controls_edit_the_listed_recipe_and_keep_the_selected_one(ui):
    ui.select_option("Method", "DCV")
    page = ui.show_page("discriminants")
    assert not ui.find_widgets("Kernel")
    ui.select_option("Step", "6. KDCV: kernel matrix")
    wide = get_figure(page).values
    ui.type_text("Gamma scale value", "2")
    ui.wait_until_idle()
    np.testing.assert_allclose(get_figure(page).values, wide**2, rtol=1e-4)
    ui.select_option("Kernel", "Linear")
    ui.select_option("Features", "Pixels")
    assert get_figure(page).title.startswith("Linear kernel matrix")
    assert not ui.find_widgets("Gamma scale")
    listed = ui.state.get_shared(RecipeSet).get_recipe("kdcv")
    assert (listed.kernel, listed.features) == ("linear", "pixels")
    assert (ui.state.recipe.method, ui.state.recipe.features) == ("dcv", "pixels")
    ui.type_text("People", "2")
    ui.wait_until_idle()
    assert set(get_figure(page).rows) == {"Ann", "Bob"}


def test_failing_setting_is_reported_and_can_be_changed_back(no_network, ui):
    page = ui.show_page("discriminants")
    ui.select_option("Step", "6. KDCV: kernel matrix")
    ui.select_option("Features", "Deep")
    assert "could not be downloaded" in ui.get_text("Observation")
    assert get_figure(page) is None
    ui.select_option("Features", "Pixels")
    assert get_figure(page).title.startswith("Gaussian kernel matrix")


def test_lesson_follows_the_chosen_person_and_forgets_a_removed_one(ui):
    page = ui.show_page("discriminants")
    ui.select_option("Person", "Cy")
    assert get_figure(page).title.endswith("Cy")
    dataset = ui.state.dataset
    ui.state.apply_edit(dataset.remove_rows(dataset.get_rows("Cy")), "Remove Cy")
    assert page.get_report() is None
    ui.wait_until_idle()
    assert ui.find_widget("Person").count() == 2
    assert get_figure(page).title.endswith("Ann")


def test_play_replays_the_iterations(ui):
    page = ui.show_page("components")
    ui.select_option("Step", "4. ICA: rotation")
    slider, positions = ui.find_widget("Iteration", QSlider), []
    slider.valueChanged.connect(lambda position: positions.append(position))
    ui.click_button("Play", wait=False)
    wait_until(lambda: len(positions) > 2)
    assert positions[:3] == [0, 1, 2]
    QTest.keyClick(slider, Qt.Key.Key_End)
    wait_until(lambda: ui.find_widgets("Play", QPushButton))
    assert get_figure(page) is page.step_view.result.figures[0]


def test_whole_lesson_is_exported(ui, tmp_path):
    page = ui.show_page("discriminants")
    page.steps = page.steps[0], page.steps[7]  # Drawing all of them for print is slow.
    ui.queue_answers(path := tmp_path / "lesson.html")
    ui.trigger_menu("Export", "Whole lesson")
    content = path.read_text(encoding="utf-8")
    assert content.count("<figure>") > len(page.steps)
    assert "equations 25 and 26" in content


def test_occlusion_dialog_explains_a_match_and_exports_it(ui, tmp_path):
    trial = ui.state.trial
    dialog = open_trial_occlusion(ui.window, ui.state, trial, int(trial.rows[0]))
    ui.wait_until_idle()
    assert dialog.image_grid.montage.captions[:3] == ("Ann", "For Ann", "This face")
    ui.queue_answers(path := tmp_path / "map.png")
    click_dialog_button(dialog, "Export…")
    ui.wait_until_idle()
    assert path.read_bytes().startswith(b"\x89PNG")
    click_dialog_button(dialog, "Close")


def test_closing_the_occlusion_dialog_cancels_its_job(ui):
    ui.state.request_recognizer()
    ui.wait_until_idle()
    face = ui.state.dataset.faces[0]
    dialog = open_recognizer_occlusion(ui.window, ui.state, ui.state.recognizer, face)
    assert ui.state.jobs.is_active("occlusion")
    click_dialog_button(dialog, "Close")
    assert not ui.state.jobs.is_active("occlusion")
    ui.wait_until_idle()
