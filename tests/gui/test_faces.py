"""The Faces page and the import preview."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLabel, QLineEdit, QListWidget

from testkit.images import get_sample_image, write_people
from workbench import load_dataset
from workbench.datasets.listing import ImportOptions

PEOPLE = {"Ann": 4, "Bob": 4, "Cy": 4}


@pytest.fixture
def sessions(tmp_path):
    """Three people on three days, two images a day."""
    for day in range(3):
        write_people(
            tmp_path / f"days/day{day + 1}",
            {"Ann": 0, "Bob": 1, "Cy": 2},
            2,
            lambda person, index, day=day: get_sample_image(person, 2 * day + index),
        )
    return tmp_path / "days"


def test_faces_can_be_excluded_moved_merged_and_restored(ui, dataset_directory):
    originals = {file: file.read_bytes() for file in dataset_directory.rglob("*.png")}
    ui.show_page("faces")
    for index, button, answer, expected in [
        (0, "Exclude", None, {"Ann": 3, "Bob": 4, "Cy": 4}),
        (0, "Move to…", "Di", {"Ann": 2, "Bob": 4, "Cy": 4, "Di": 1}),
        (2, "Rename or merge…", "Cy", {"Ann": 2, "Cy": 8, "Di": 1}),
        (0, "Remove person", None, {"Cy": 8, "Di": 1}),
    ]:
        ui.click_item("Faces", index)
        if answer:
            ui.queue_answers(answer)
        ui.click_button(button)
        assert ui.state.dataset.people == ui.state.trial.dataset.people == expected
    for _ in range(4):
        ui.trigger_menu("Edit", "Undo")
    assert (len(ui.get_items("Faces")), ui.state.document.is_modified) == (12, False)
    assert {file: file.read_bytes() for file in dataset_directory.rglob("*.png")} == originals


def test_the_selection_is_shared_and_the_keyboard_edits_it(ui):
    ui.show_page("faces")
    gallery = ui.find_widget("Faces")
    ui.state.select_rows([1, 5])
    assert gallery.get_selected_rows() == [1, 5]
    ui.click_item("Faces", 2)
    QTest.keyClick(gallery, Qt.Key.Key_Right, Qt.KeyboardModifier.ShiftModifier)
    assert ui.state.selected_rows == (2, 3)
    QTest.keyClick(gallery, Qt.Key.Key_Delete)
    ui.wait_until_idle()
    assert ui.state.dataset.people == PEOPLE | {"Ann": 2}


def test_search_filter_and_grouping_narrow_the_gallery(create_ui, sessions):
    ui = create_ui(sessions)
    ui.show_page("faces")
    ui.type_text("Search faces", "bob day=day2,day3")
    ui.wait_until_idle()
    assert ui.get_items("Faces") == ["Bob, 0", "Bob, 1"] * 2
    ui.type_text("Search faces", "")
    ui.select_option("Filter", "day = day3")
    assert len(ui.get_items("Faces")) == 6
    ui.select_option("Filter", "None")
    ui.select_option("Show", "Test set")
    assert len(ui.get_items("Faces")) == len(ui.state.trial.rows) == 9
    ui.select_option("Show", "All images")
    ui.select_option("Group by", "day")
    ui.click_item("Faces", 0)
    assert {ui.state.dataset.get_field("day")[row] for row in ui.state.selected_rows} == {"day1"}
    assert len(ui.state.selected_rows) == 6
    gallery = ui.find_widget("Faces")
    for width in (1280, 1111, 1500):
        ui.window.resize(width, 720)
        ui.wait_until_idle()
        gallery.doItemsLayout()
        headings = [i for i, text in enumerate(ui.get_items("Faces")) if text == "6 images"]
        lefts = [gallery.visualRect(gallery.model().index(index, 0)).left() for index in headings]
        assert lefts == lefts[:1] * 3


def test_a_finding_is_fixed_in_one_click_and_undone(create_ui, dataset_directory, network):
    get_sample_image(1, 6).save(dataset_directory / "Ann/wrong.png")
    get_sample_image(2, 0).save(dataset_directory / "Cy/copy.jpg")
    ui = create_ui(dataset_directory)
    ui.show_page("faces")
    ui.select_option("Show", "Flagged")
    assert ui.get_items("Faces") == ["Ann, wrong", "Cy, 0", "Cy, copy"]
    ui.click_button("Move to Bob")
    ui.click_button("Show")
    assert len(ui.get_items("Faces")) == 5
    ui.click_button("Keep one")
    assert ui.state.dataset.people == PEOPLE | {"Bob": 5}
    assert "No mislabelled" in ui.get_text("Health status")
    ui.trigger_menu("Edit", "Undo")
    ui.trigger_menu("Edit", "Undo")
    assert ui.find_widgets("Move to Bob")


def test_adding_another_persons_photo_warns_and_can_be_undone(ui, tmp_path, network):
    get_sample_image(1, 6).save(tmp_path / "new.png")
    ui.show_page("faces")
    ui.queue_answers(tmp_path / "new.png", "Ann")
    ui.click_button("Add photos…")
    assert (ui.state.dataset.people["Ann"], ui.state.selected_rows) == (5, (12,))
    assert "looks like Bob" in ui.get_message()
    ui.click_button("Undo adding")
    assert ui.state.dataset.people == PEOPLE


def test_skipped_files_are_listed_and_names_stay_text(create_ui, tmp_path):
    root = write_people(tmp_path / "<i>set", {"<b>x": 0, "y": 1})
    (root / "y/empty.jpg").touch()
    ui = create_ui(root)
    ui.show_page("faces")
    ui.click_item("Faces", 0)
    assert ui.get_items("Left out", 1) == ["the file is empty"]
    labels = [label for label in ui.page.findChildren(QLabel) if "<" in label.text()]
    assert {label.textFormat() for label in labels} == {Qt.TextFormat.PlainText}


def test_people_export_as_directories(ui, tmp_path):
    (tmp_path / "export").mkdir()
    ui.queue_answers(tmp_path / "export")
    ui.trigger_menu("File", "Export people as directories")
    assert load_dataset(tmp_path / "export").fingerprint == ui.state.dataset.fingerprint


def pick_candidate(text):
    def answer(dialog):
        candidates = dialog.findChild(QListWidget)
        (item,) = candidates.findItems(text, Qt.MatchFlag.MatchContains)
        position = candidates.visualItemRect(item).center()
        QTest.mouseClick(candidates.viewport(), Qt.MouseButton.LeftButton, pos=position)
        QTest.keyClick(candidates, Qt.Key.Key_Return)

    return answer


def test_an_ambiguous_list_asks_and_the_answer_enters_the_command(ui, dataset_directory):
    files = sorted(dataset_directory.glob("*/*"))
    lines = [f"{f.parent.name}/{f.name};a{i % 2};b{i // 2 % 2}" for i, f in enumerate(files)]
    (dataset_directory / "list.csv").write_text("\n".join(["path;person;subject", *lines]))
    ui.open_path(dataset_directory / "list.csv", "Cancel")
    assert ui.state.dataset.people == PEOPLE
    ui.open_path(dataset_directory / "list.csv", pick_candidate("'subject'"))
    assert ui.state.dataset.people == {"b0": 6, "b1": 6}
    ui.show_page("faces")
    assert "--label-column subject" in ui.copy_command()


def test_the_labels_of_an_open_directory_can_be_changed(create_ui, sessions):
    def type_pattern(dialog):
        QTest.keyClicks(dialog.findChild(QLineEdit), "(Ann|Bob")
        QTest.keyClick(dialog, Qt.Key.Key_Return)
        assert dialog.isVisible()
        QTest.keyClicks(dialog.findChild(QLineEdit), ")")
        QTest.keyClick(dialog, Qt.Key.Key_Return)

    ui = create_ui(sessions)
    ui.show_page("faces")
    ui.queue_answers(pick_candidate("3 people: day1, day2"))
    ui.click_button("Change labels…")
    assert list(ui.state.dataset.people) == ["day1", "day2", "day3"]
    ui.queue_answers(type_pattern)
    ui.click_button("Change labels…")
    assert ui.state.dataset.people == {"Ann": 6, "Bob": 6}
    assert ui.state.dataset.import_options == ImportOptions("(Ann|Bob)")
