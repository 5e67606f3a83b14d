import numpy as np
import pytest

from workbench.app.experiments.side_by_side import MAX_DISPUTED_PEOPLE
from workbench.reporting.report import Montage


@pytest.fixture
def comparison(orl):
    orl.select_option("Features", "Wavelet")
    orl.show_page("side-by-side")
    return orl


def get_projections(ui):
    return [plot.projection for plot in ui.find_widgets("Feature scatter")]


def find_disputed_rows(ui):
    projections = get_projections(ui)
    is_disputed = np.ptp([each.predicted_labels for each in projections], axis=0) > 0
    return projections[0].rows[is_disputed].tolist()


def test_the_panels_open_on_disputed_people_and_follow_a_chosen_disagreement(comparison):
    ui = comparison
    assert all(2 <= len(each.people) <= MAX_DISPUTED_PEOPLE for each in get_projections(ui))
    focused_rows = find_disputed_rows(ui)
    assert {plot.selected_rows for plot in ui.find_widgets("Feature scatter")} == {
        (focused_rows[0],)
    }
    ui.click_button("Only where they differ")
    rows = find_disputed_rows(ui)
    assert len(get_projections(ui)[0].people) == 40
    assert f"5 recipes disagree on {len(rows)} of 200 test images" in ui.get_text("Panel note")
    ui.click_button("Only where they differ")
    hidden_row = next(row for row in rows if row not in focused_rows)
    ui.click_item("Disagreements", rows.index(hidden_row))
    ui.wait_until_idle()
    assert hidden_row in find_disputed_rows(ui)


def test_basis_images_have_a_row_for_each_checked_recipe(ui):
    ui.show_page("side-by-side")
    titles = [label.text() for label in ui.find_widgets("Panel title")]
    ui.click_button("Basis images")
    (montage,) = ui.page.get_report().figures
    assert isinstance(montage, Montage)
    assert [label.split("\n")[0] for label in montage.row_labels] == titles
    ui.click_button("Reconstructions")
    assert ui.page.get_report().figures[0].title != montage.title


def test_a_feature_matrix_has_scatters_without_faces(create_ui, tmp_path):
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(4), 10)
    vectors = rng.normal(size=(4, 13))[labels] + rng.normal(size=(40, 13))
    np.savez(path := tmp_path / "vectors.npz", X=vectors, y=labels)
    ui = create_ui(path)
    plot = ui.find_widget("Feature scatter")
    plot.grab()
    assert not ui.state.dataset.has_images
    assert [box.height() < 24 for box in plot.renderer.label_boxes.values()] == [True] * 4
    ui.show_page("side-by-side")
    assert [each.kept_variance > 0 for each in get_projections(ui)] == [True] * 5
