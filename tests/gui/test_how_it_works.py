"""The explanation pages and the occlusion dialog, through clicks and keys."""

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QPushButton, QSlider

from testkit.driver import wait_until
from workbench.gui.occlusion_dialog import open_recognizer_occlusion, open_trial_occlusion


def get_figure(page):
    return page.step_view.slots[0].figure


def click_dialog_button(dialog, text):
    button = next(each for each in dialog.findChildren(QPushButton) if each.text() == text)
    QTest.mouseClick(button, Qt.MouseButton.LeftButton)


@pytest.mark.parametrize("key", ["dcv", "kdcv", "kpca-lda", "ica", "kica"])
def test_next_step_shows_every_step_and_wraps(ui, key):
    page = ui.show_page(key)
    ui.wait_until_idle()
    steps = page.explanation.steps
    assert page.explanation.recipe.method == key
    for step in steps:
        assert ui.get_text("Step text") == step.text
        assert get_figure(page) is step.frames[-1].figures[0]
        assert not page.grab().isNull()
        ui.click_button("First step" if step is steps[-1] else "Next step")
    assert ui.get_text("Step text") == steps[0].text
    assert len(page.get_report().figures) >= len(steps)


def test_kernel_matrix_follows_the_kernel_controls(ui):
    page = ui.show_page("kdcv")
    ui.wait_until_idle()
    wide = get_figure(page).values
    QTest.keyClick(ui.find_widget("Gamma scale", QSlider), Qt.Key.Key_PageUp)
    ui.wait_until_idle()
    np.testing.assert_allclose(get_figure(page).values, wide**2, rtol=1e-4)
    ui.select_option("Kernel", "Linear")
    assert get_figure(page).title.startswith("Linear kernel matrix")
    ui.type_text("People", "2")
    ui.wait_until_idle()
    assert set(get_figure(page).rows) == {"Ann", "Bob"}


def test_failing_setting_is_reported_and_reverted(no_network, ui):
    page = ui.show_page("kdcv")
    ui.wait_until_idle()
    ui.select_option("Features", "Deep")
    assert "could not be downloaded" in ui.get_message()
    assert ui.find_widget("Features").value == page.explanation.recipe.features == "pixels"


def test_explanation_follows_the_chosen_person_and_forgets_a_removed_one(ui):
    page = ui.show_page("dcv")
    ui.wait_until_idle()
    ui.select_option("Person", "Cy")
    assert get_figure(page).title.endswith("Cy")
    dataset = ui.state.dataset
    ui.state.apply_edit(dataset.remove_rows(dataset.get_rows("Cy")), "Remove Cy")
    assert page.get_report() is None
    ui.wait_until_idle()
    assert page.examples.people == ["Ann", "Bob"]
    assert get_figure(page).title.endswith("Ann")


def test_play_replays_the_iterations(ui):
    page = ui.show_page("ica")
    ui.wait_until_idle()
    ui.click_button("4  Iterations")
    frames, slider = page.step_view.step.frames, ui.find_widget("Iteration", QSlider)
    positions = []
    slider.valueChanged.connect(lambda position: positions.append(position))
    ui.click_button("Play")
    wait_until(lambda: len(positions) > 2)
    assert positions[:3] == [0, 1, 2]
    QTest.keyClick(slider, Qt.Key.Key_End)
    wait_until(lambda: ui.find_widgets("Play", QPushButton))
    assert get_figure(page) is frames[-1].figures[0]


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
