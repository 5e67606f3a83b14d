"""The Identify and Verifier pages, and the cluster dialog."""

import pytest
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from testkit.driver import wait_until
from testkit.images import create_photo, get_sample_image
from workbench import Recognizer
from workbench.app.photo_identification import CORRECTIONS
from workbench.gui.cluster_dialog import ClusterDialog
from workbench.storage.model_file import read_model


def get_names(ui):
    return [text.partition(",")[0] for text in ui.get_items("Identifications")]


@pytest.fixture
def probes(tmp_path):
    """Two images of Bob, and two of a stranger."""
    paths = [tmp_path / f"{index}.png" for index in range(4)]
    for path, key in zip(paths, [(1, 0), (1, 1), (5, 0), (5, 3)], strict=True):
        get_sample_image(*key).save(path)
    return paths


def test_naming_one_face_names_its_other_photos_until_it_is_undone(network, ui, probes):
    ui.drop_paths(*probes)
    assert get_names(ui) == ["Bob", "Bob", "Unknown", "Unknown"]
    ui.click_item("Identifications", 2)
    ui.queue_answers("<b>Dana</b>")
    ui.click_button("This is…")
    assert get_names(ui) == ["Bob", "Bob", "<b>Dana</b>", "<b>Dana</b>"]
    assert ui.get_key_figures()["Named"] == "4"
    ui.trigger_menu("Edit", "Undo")
    assert get_names(ui) == ["Bob", "Bob", "Unknown", "Unknown"]


def test_a_rejected_name_is_withheld_until_it_is_undone(ui, probes):
    ui.drop_paths(*probes)
    ui.click_item("Identifications", 1)
    ui.click_button("Wrong name")
    assert get_names(ui)[:2] == ["Bob", "Unknown"]
    assert [each.person for each in ui.state.get_records(CORRECTIONS)] == ["Bob"]
    ui.trigger_menu("Edit", "Undo")
    assert get_names(ui)[:2] == ["Bob", "Bob"]


def test_a_rejected_name_is_saved_in_the_model_at_once(ui, probes, dataset_directory, tmp_path):
    Recognizer(dataset_directory).save(path := tmp_path / "m.fwm")
    ui.drop_paths(path)
    ui.drop_paths(*probes)
    ui.click_button("Wrong name")
    ui.wait_until_idle()
    assert [each.person for each in CORRECTIONS.read(read_model(path).workspace)] == ["Bob"]


def test_one_click_confirms_a_suggestion(network, ui, tmp_path):
    create_photo(get_sample_image(1, 5), get_sample_image(1, 6)).save(tmp_path / "twins.png")
    ui.drop_paths(tmp_path / "twins.png")
    assert ui.get_key_figures()["Named"] == "1"
    ui.click_item("Identifications", get_names(ui).index("Is this Bob?"))
    ui.click_button("Yes, it is")
    assert ui.state.dataset.people["Bob"] == 5


def test_the_results_export_as_a_table_and_as_copies(ui, probes, tmp_path):
    ui.drop_paths(*probes)
    ui.queue_answers(tmp_path / "faces.csv")
    ui.click_button("Save CSV…")
    lines = (tmp_path / "faces.csv").read_text("utf-8-sig").splitlines()
    assert [line.split(",")[1] for line in lines] == ["name", "Bob", "Bob", "", ""]
    (tmp_path / "copies").mkdir()
    ui.queue_answers(tmp_path / "copies")
    ui.click_button("Save annotated copies…")
    assert len(list((tmp_path / "copies").glob("*-annotated.png"))) == 4


def test_a_photo_with_no_face_leaves_the_earlier_results(ui, probes, tmp_path):
    ui.drop_paths(probes[0])
    Image.new("L", (640, 480), 200).save(tmp_path / "wall.png")
    ui.drop_paths(tmp_path / "wall.png")
    assert "wall.png: no face was found" in ui.get_message()
    assert get_names(ui) == ["Bob"]


def test_the_verifier_page_follows_the_rate_and_names_no_method(ui):
    page = ui.show_page("verification")
    ui.click_button("Naming threshold")
    initial = float(ui.get_key_figures()["Threshold"])
    ui.type_text("False accept rate", "0.1")
    ui.wait_until_idle()
    assert ui.state.recipe.false_accept == 0.001
    assert float(ui.get_key_figures()["Threshold"]) > initial
    assert ui.get_items("Report table") == ["Genuine", "Impostor"]
    report = page.get_report()
    assert [figure.title for figure in report.figures] == [
        "Verifier scores",
        "Verifier error rates",
    ]
    assert "KDCV" not in repr(report)


def test_group_photos_become_a_named_dataset(ui, network, tmp_path):
    (directory := tmp_path / "party").mkdir()
    for index, pair in enumerate([(3, 4), (4, 3), (3, 7)]):
        create_photo(*(get_sample_image(p, index) for p in pair)).save(directory / f"{index}.png")
    ui.queue_answers(directory)
    ui.trigger_menu("Run", "Cluster unlabelled photos")
    assert ui.get_items("Clusters") == [
        "Person 1, 3 faces",
        "Person 2, 2 faces",
        "Left out, 1 face",
    ]
    ui.type_text("Name", "Dana")
    QTest.keyClicks(ui.find_widget("Name"), "Eve")
    QTest.keyClick(ui.find_widget("Name"), Qt.Key.Key_Return)
    assert "5 images of 2 people" in ui.get_text("Cluster summary")
    ui.click_button("Create dataset")
    wait_until(lambda: not ui.window.findChildren(ClusterDialog))
    assert ui.state.dataset.people == {"Dana": 3, "Eve": 2}
    assert ui.state.document.is_modified
