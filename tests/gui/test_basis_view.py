"""The basis view on its own, through clicks and keys."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QPushButton

from workbench import Recipe
from workbench.datasets.splits import Split
from workbench.explanation.bases import VIEW_TITLES
from workbench.gui.basis_view import BasisView
from workbench.gui.widgets.image_grid import EnlargementDialog
from workbench.recognition.trial import run_trial


@pytest.fixture
def view(ui):
    """A view of the window's trial and of Eigenfaces, updated as a page would update it."""
    trial, view = ui.state.trial, BasisView(ui.state, "test bases", tuple(VIEW_TITLES))
    recipe, split = (
        Recipe(method="eigenfaces", features="pixels"),
        Split(trial.model.rows, trial.rows),
    )
    trials = {"KDCV": trial, "Eigenfaces": run_trial(trial.dataset, recipe, split)}
    view.value.changed.connect(lambda: (view.request_values(trials), view.redraw()))
    view.resize(800, 400)
    view.show()
    view.request_values(trials)
    ui.wait_until_idle()
    yield view
    view.close()


def select_view(ui, view, title):
    (button,) = (each for each in view.findChildren(QPushButton) if each.text() == title)
    QTest.mouseClick(button, Qt.MouseButton.LeftButton)
    assert view.image_grid.montage is None  # Images of another kind never stay in view.
    ui.wait_until_idle()
    return view.image_grid.montage


def test_one_kind_is_shown_at_a_time_and_an_image_can_be_enlarged(ui, view):
    grid = view.image_grid
    assert (grid.montage.title, grid.montage.row_labels) == ("Patterns", ["KDCV", "Eigenfaces"])
    montage = select_view(ui, view, "Filters")
    assert montage.row_labels == ["Eigenfaces"]
    assert "Gabor features have no filters" in montage.caption
    cell = grid.compute_layout(montage)[0][1]
    QTest.mouseClick(grid, Qt.MouseButton.LeftButton, pos=cell.center().toPoint())
    dialog = grid.findChild(EnlargementDialog)
    assert dialog.caption_label.text() == "Eigenfaces: 2"
    dialog.close()


def test_reconstructions_follow_the_selected_image_and_say_their_kind(ui, view):
    ui.state.select_rows([5])
    montage = select_view(ui, view, "Reconstructions")
    assert montage.caption.startswith(ui.state.dataset.get_caption(5))
    kinds = [label.partition(", error")[0] for label in montage.row_labels]
    assert kinds == ["KDCV\nRegression", "Eigenfaces\nProjection"]
