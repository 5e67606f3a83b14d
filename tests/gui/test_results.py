import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication
from sklearn.metrics import confusion_matrix

from testkit.driver import wait_until
from workbench.datasets.sample import load_sample_dataset
from workbench.recognition.recognizer import Recognizer
from workbench.recognition.trial import count_named


@pytest.fixture
def weak_ui(orl):
    """A window whose model makes many errors."""
    orl.type_text("Train per person", "1")
    orl.select_option("Features", "Wavelet")
    return orl


def test_matches_list_errors_first_and_explain_one(weak_ui):
    ui, trial = weak_ui, weak_ui.state.trial
    ui.show_page("results")
    error_count = (~trial.is_correct).sum()
    is_wrong = ["✗" in text for text in ui.get_items("Matches")]
    assert is_wrong == [True] * error_count + [False] * trial.is_correct.sum()
    ui.click_button("Misclassified")
    assert len(ui.get_items("Matches")) == error_count
    ui.click_item("Matches", 1)
    assert ui.state.selected_rows == (trial.rows[~trial.is_correct][1],)
    ui.click_button("Explain match")
    dialog = wait_until(QApplication.activeModalWidget)
    assert type(dialog).__name__ == "OcclusionDialog"
    dialog.close()


def test_confusion_cell_shows_its_images_by_click_and_by_keyboard(weak_ui):
    ui, trial = weak_ui, weak_ui.state.trial
    ui.show_page("results")
    view = ui.find_widget("Confusion matrix")
    expected = confusion_matrix(trial.true_labels, trial.predicted_labels)
    assert np.array_equal(view.heat_map.values, expected)
    assert list(view.heat_map.rows) == list(trial.dataset.people)
    row, column = np.unravel_index((expected * ~np.eye(40, dtype=bool)).argmax(), (40, 40))
    view.setCurrentCell(row, column)
    ui.move_pointer(view, view.visualRect(view.currentIndex()).toRectF().center(), click=True)
    ui.wait_until_idle()
    is_in_cell = (trial.true_labels == row) & (trial.predicted_labels == column)
    assert list(ui.state.selected_rows) == trial.rows[is_in_cell].tolist()
    assert len(ui.get_items("Matches")) == expected[row, column] > 1
    ui.click_button("Misclassified")
    assert len(ui.get_items("Matches")) == (~trial.is_correct).sum()
    view.setCurrentCell(0, 0)
    for key in (Qt.Key.Key_Down, Qt.Key.Key_Right, Qt.Key.Key_Return):
        QTest.keyClick(view, key)
    ui.wait_until_idle()
    assert len(ui.get_items("Matches")) == expected[1, 1]
    ui.click_button("Only people with errors")
    assert len(view.heat_map.rows) < 40
    assert view.heat_map.values.sum() - view.heat_map.values.trace() == (~trial.is_correct).sum()


def test_named_figure_equals_a_recognizer_and_follows_the_false_accept_rate(
    ui, shared, monkeypatch
):
    monkeypatch.setattr("workbench.gui.pages.trial_page.count_named", count_named)
    ui.state.open_dataset(load_sample_dataset().select_rows(range(60)))
    ui.wait_until_idle()
    ui.type_text("Train per person", "1")
    figures = []
    for false_accept in (0.2, 0.0001):
        ui.state.set_recipe(ui.state.recipe.changed(false_accept=false_accept))
        ui.wait_until_idle()
        trial, dataset = ui.state.trial, ui.state.dataset
        recognizer = Recognizer(dataset.select_rows(trial.model.rows), ui.state.recipe)
        is_named = [
            recognizer.identify(dataset.faces[row].portrait)[0].name == dataset.names[row]
            for row in trial.rows
        ]
        figures.append(ui.get_key_figures()["Named"])
        assert figures[-1] == f"{100 * np.mean(is_named):.1f}%"
    assert figures[0] != figures[1]
