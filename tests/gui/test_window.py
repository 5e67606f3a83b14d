"""Navigation, actions, themes and the handling of documents."""

import os
import signal
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import pytest
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QCheckBox, QComboBox, QPushButton

from testkit.driver import strip_mnemonics, wait_until
from testkit.images import get_sample_image
from workbench.app.workspace import PINS, Pin, Run
from workbench.cli.main import run_command_line
from workbench.gui import theme
from workbench.gui.page_table import PAGES, SECTIONS
from workbench.recognition.recipe import Recipe
from workbench.recognition.recognizer import Recognizer
from workbench.storage import sessions
from workbench.storage.model_file import read_model

CONTROL = Qt.KeyboardModifier.ControlModifier

EDITING_PROGRAM = """
import sys
from pathlib import Path
from workbench.gui import application, window

def start_and_edit(self, path, start=window.MainWindow.start):
    def edit():
        if not self.state.document.undo_steps:
            self.state.apply_edit(self.state.dataset.relabel_rows([0], "Di"))
            self.state.jobs.changed.connect(lambda: self.state.jobs.is_writing or print(flush=True))
    self.state.document_opened.connect(lambda: self.state.jobs.call_on_main_thread(edit))
    start(self, path)

window.MainWindow.start = start_and_edit
sys.exit(application.run_window(Path(sys.argv[1])))
"""


@pytest.fixture
def model_path(dataset_directory, tmp_path):
    Recognizer(dataset_directory).save(tmp_path / "team.fwm")
    return tmp_path / "team.fwm"


def get_luminance(color):
    channels = [
        c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in color.getRgbF()
    ]
    return 0.2126 * channels[0] + 0.7152 * channels[1] + 0.0722 * channels[2]


def get_contrast(first_role, second_role):
    """The contrast ratio of WCAG 2."""
    dark, light = sorted(get_luminance(theme.get_color(role)) for role in (first_role, second_role))
    return (light + 0.05) / (dark + 0.05)


def test_pages_are_created_on_first_visit_fit_and_have_one_primary_action(ui):
    assert list(ui.window.page_area.pages) == ["scatter"]
    for key in PAGES:
        ui.show_page(key)
        assert ui.window.size().toTuple() == (1280, 720), key
        buttons = [each for each in ui.window.findChildren(QAbstractButton) if each.isVisible()]
        primary_buttons = [
            each for each in buttons if each.property("primary") and each.isEnabled()
        ]
        assert len(primary_buttons) <= 1, key
        unnamed = [b for b in buttons if not (b.text() or b.accessibleName() or b.objectName())]
        assert not [each for each in unnamed if isinstance(each, QPushButton | QCheckBox)], key


def test_the_keyboard_reaches_every_section_page_and_control(ui):
    QTest.keyClick(ui.window, Qt.Key.Key_4, CONTROL)
    assert ui.window.page_area.page_key == SECTIONS[3].pages[0].key
    QTest.keyClick(ui.window, Qt.Key.Key_Tab, CONTROL)
    assert ui.window.page_area.page_key == SECTIONS[3].pages[1].key
    QTest.keyClick(ui.window, Qt.Key.Key_1, CONTROL)
    ui.wait_until_idle()
    focused = set()
    for _ in range(80):
        QTest.keyClick(ui.window.focusWidget(), Qt.Key.Key_Tab)
        focused.add(ui.window.focusWidget())
    for name in (
        "Split",
        "Recipes",
        "Method",
        "Gamma scale",
        "Train",
        "People",
        "Search people",
        "Export",
        "Play",
    ):
        assert focused & set(ui.find_widgets(name)), name


def test_no_shortcut_or_mnemonic_is_ambiguous(ui):
    actions = ui.window.action_bars.actions.values()
    shortcuts = Counter(key.toString() for action in actions for key in action.shortcuts())
    assert max(shortcuts.values()) == 1
    menus = [action.menu() for action in ui.window.menuBar().actions()]
    for owner in (ui.window.menuBar(), *menus):
        titles = [action.text() for action in owner.actions()]
        letters = [title.partition("&")[2][0].lower() for title in titles if "&" in title]
        assert titles  # On macOS, Qt hides a menu that starts empty.
        assert len(letters) == len(set(letters)), titles


def test_a_broken_page_leaves_the_others_usable(ui, monkeypatch):
    monkeypatch.setattr("workbench.gui.pages.runs.RunsPage.__init__", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        ui.window.show_page("runs")
    assert ui.show_page("scatter").is_current


@pytest.mark.parametrize("name", ["Dark", "Light"])
def test_a_theme_repaints_the_window_with_readable_text(ui, name):
    ui.trigger_menu("View", f"{name} theme")
    image = ui.window.grab().toImage()
    corners = (image.pixelColor(2, 400), image.pixelColor(640, 686))
    assert [color.lightnessF() < 0.5 for color in corners] == [name == "Dark"] * 2
    for role in ("text", "muted", "accent", "error", "warning", "success"):
        assert min(get_contrast(role, surface) for surface in ("base", "window")) >= 4.5, role
    assert get_contrast("on_primary", "primary") >= 4.5


def test_figure_options_apply_to_exports(ui, tmp_path):
    def choose_options(dialog):
        width = dialog.findChild(QComboBox)
        QTest.keyClicks(width, "Single")
        (checkbox,) = [
            each for each in dialog.findChildren(QCheckBox) if each.text() == "Greyscale"
        ]
        QTest.keyClick(checkbox, Qt.Key.Key_Space)
        dialog.accept()

    def export_figure(name):
        ui.queue_answers(tmp_path / name)
        ui.trigger_menu("Export", "Figure:")
        with Image.open(tmp_path / f"{name}.png") as image:
            return image.width, image.convert("RGB").convert("HSV").getextrema()[1][1]

    page_width, page_saturation = export_figure("page")
    ui.queue_answers(choose_options)
    ui.trigger_menu("Export", "Figure options")
    column_width, column_saturation = export_figure("column")
    assert column_width / page_width == pytest.approx(3.5 / 6.3, abs=0.03)
    assert column_saturation < 10 < page_saturation


def test_unsaved_edits_are_saved_discarded_or_kept_as_answered(ui, tmp_path):
    ui.state.apply_edit(ui.state.dataset.remove_rows([0]), "Remove & forget")
    assert ui.window.isWindowModified()
    assert strip_mnemonics(ui.window.action_bars.actions["undo"].text()) == "Undo: Remove & forget"
    ui.queue_answers("Cancel")
    ui.trigger_menu("File", "Quit")
    assert ui.window.isVisible()
    ui.queue_answers("Save", tmp_path / "edited")
    ui.trigger_menu("File", "Open the sample")
    assert (len(read_model(tmp_path / "edited.fwm").dataset), len(ui.state.dataset)) == (11, 400)
    ui.state.apply_edit(ui.state.dataset.select_rows(range(20)))
    ui.wait_until_idle()
    assert list(sessions.get_recovery_directory().iterdir())
    ui.close()
    assert not list(sessions.get_recovery_directory().iterdir())


def test_a_directory_s_runs_come_back_with_it(ui, dataset_directory):
    ui.state.add_run(Run("First", {}, {}))
    ui.trigger_menu("File", "Open the sample")
    assert (ui.dialog_texts, ui.state.runs) == ([], ())
    ui.window.documents.open(dataset_directory)
    ui.wait_until_idle()
    assert [run.title for run in ui.state.runs] == ["First"]


def test_a_restart_reopens_the_document_unless_told_not_to(ui, create_ui, dataset_directory):
    ui.select_option("Split", "First N")
    ui.state.set_records(PINS, [Pin("Mine", Recipe(method="dcv"))])
    ui.show_page("results")
    ui.close()
    assert not ui.dialog_texts
    ui = create_ui()
    assert (ui.state.source_path, ui.window.page_area.page_key) == (dataset_directory, "results")
    assert (ui.find_widget("Split").currentText(), len(ui.state.pins)) == ("First N", 1)
    ui.show_page("scatter")
    assert ui.find_widget("People").width() < ui.window.width() / 6
    ui.trigger_menu("Settings", "Reopen")
    ui.close()
    assert not sessions.get_last_session_path().exists()
    assert create_ui().state.dataset.is_sample


def test_the_window_notices_a_command_and_asks_about_a_conflict(create_ui, model_path, sample):
    ui = create_ui(model_path)
    run_command_line(None, ["people", "rename", str(model_path), "Ann", "Anna"])
    wait_until(lambda: "Anna" in ui.state.dataset.people)
    assert "changed by another program" in ui.get_message()
    faces = [replace(sample.faces[row], source="") for row in (15, 50)]
    ui.state.apply_edit(ui.state.dataset.add_faces(faces, ["Bob", "Di"]))
    run_command_line(None, ["people", "remove", str(model_path), "Bob"])
    ui.queue_answers("Merge")
    ui.trigger_menu("File", "Save model")
    assert "Bob was removed" in ui.dialog_texts[0]
    assert list(read_model(model_path).dataset.people) == ["Anna", "Cy", "Di"]


def test_ambiguous_labels_open_the_import_preview(ui, tmp_path):
    rows = ["path,first,second"]
    for index in range(8):
        get_sample_image(index).save(tmp_path / f"{index}.png")
        rows.append(f"{index}.png,a{index % 2},b{index // 2}")
    (tmp_path / "list.csv").write_text("\n".join(rows))

    def choose_import(dialog):
        (button,) = [each for each in dialog.findChildren(QPushButton) if each.text() == "Import"]
        button.click()

    ui.open_path(tmp_path / "list.csv", choose_import)
    assert len(ui.state.dataset) == 8
    assert "--label-column" in ui.copy_command()


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGKILL"])
def test_edits_survive_a_signal(create_ui, dataset_directory, signal_name):
    command = [sys.executable, "-c", EDITING_PROGRAM, str(dataset_directory)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ) as process:
        assert process.stdout.readline()
        process.send_signal(getattr(signal, signal_name))
        assert process.wait() == (0 if signal_name == "SIGTERM" else -signal.SIGKILL)
    ui = create_ui()
    assert (ui.state.dataset.names[0], ui.window.isWindowModified()) == ("Di", True)
    assert "Recovered" in ui.get_message()
