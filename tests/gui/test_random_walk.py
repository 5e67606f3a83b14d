"""Any order of actions is safe. FACE_WORKBENCH_WALK sets the number of random steps."""

import os
import random
import time
from functools import partial

import pytest
from PySide6.QtCore import QPoint, Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractScrollArea,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QFileDialog,
    QInputDialog,
    QLineEdit,
    QMenu,
    QMessageBox,
    QSlider,
    QTabBar,
    QWidget,
)

from testkit import footage
from testkit.driver import LEFT_BUTTON, wait_until
from testkit.images import get_sample_image, write_people
from workbench.datasets.sample import load_sample_images
from workbench.gui.page_table import PAGES
from workbench.gui.shell.action_table import ACTIONS
from workbench.recognition.recipe import Recipe

STEP_COUNT = int(os.environ.get("FACE_WORKBENCH_WALK", 200))
SEEDS = [int(seed) for seed in os.environ.get("FACE_WORKBENCH_WALK_SEEDS", "0,1").split(",")]
KEYS = [
    Qt.Key[f"Key_{name}"]
    for name in (
        "Left",
        "Right",
        "Up",
        "Down",
        "PageUp",
        "Home",
        "End",
        "Return",
        "Space",
        "Delete",
    )
]
TEXTS = ["Ann", "=1+1", "../x", "<b>&", "", "2", "0.5", "auto", "-1"]


def pause(seconds):
    deadline = time.monotonic() + seconds
    wait_until(lambda: time.monotonic() > deadline)


class RandomUser:
    def __init__(self, ui, seed, directory, sources):
        self.ui, self.window, self.rng = ui, ui.window, random.Random(seed)
        self.directory, self.sources = directory, sources
        self.triggered_keys = set()
        for key, action in self.window.action_bars.actions.items():
            action.triggered.connect(partial(self._record_key, key))

    def _record_key(self, key, *_):
        self.triggered_keys.add(key)

    def answer_dialog(self):
        dialog, rng = QApplication.activeModalWidget(), self.rng
        if menu := QApplication.activePopupWidget():
            entries = [each for each in menu.actions() if each.isEnabled()]
            menu.close()
            if isinstance(menu, QMenu) and entries:
                rng.choice(entries).trigger()
        elif isinstance(dialog, QFileDialog) and rng.random() < 0.85:
            dialog.setOption(QFileDialog.Option.DontConfirmOverwrite)
            dialog.findChild(QLineEdit, "fileNameEdit").setText(str(self._choose_path(dialog)))
            dialog.accept()
        elif isinstance(dialog, QMessageBox):
            rng.choice(dialog.buttons()).click()
        elif isinstance(dialog, QInputDialog):
            dialog.setTextValue(rng.choice(TEXTS))
            dialog.accept()
        elif dialog:
            dialog.done(rng.random() < 0.5 and not isinstance(dialog, QFileDialog))

    def _choose_path(self, dialog):
        if dialog.acceptMode() == QFileDialog.AcceptMode.AcceptSave:
            return self.directory / "saved"
        if dialog.fileMode() == QFileDialog.FileMode.Directory:
            return self.rng.choice([path for path in self.sources if path.is_dir()])
        files = [path for path in self.sources if path.is_file()]
        expected = [path for path in files if f"*{path.suffix}" in dialog.selectedNameFilter()]
        return self.rng.choice(expected if expected and self.rng.random() < 0.8 else files)

    def use_widget(self, kind, use):
        widgets = self.window.centralWidget().findChildren(kind)
        if usable := [each for each in widgets if each.isVisible() and each.isEnabled()]:
            use(self.rng.choice(usable))

    def click_inside(self, widget):
        area = widget.viewport() if isinstance(widget, QAbstractScrollArea) else widget
        height = min(area.height(), 150) if isinstance(widget, QAbstractItemView) else area.height()
        x, y = (self.rng.randrange(max(1, extent)) for extent in (area.width(), height))
        QTest.mouseClick(area, LEFT_BUTTON, pos=QPoint(x, y))

    def press_key(self, widget):
        QTest.keyClick(widget, self.rng.choice(KEYS))

    def type_text(self, editor):
        editor.selectAll()
        QTest.keyClicks(editor, self.rng.choice(TEXTS))
        QTest.keyClick(editor, Qt.Key.Key_Return)

    def select_option(self, box):
        if box.count():
            box.setCurrentIndex(self.rng.randrange(box.count()))
            box.activated.emit(box.currentIndex())

    def use_custom_widget(self, widget):
        if type(widget).__module__.startswith("workbench"):
            self.rng.choice([self.click_inside, self.press_key])(widget)

    def trigger_action(self, key):
        """Trigger an action of the table, after enabling it if it is disabled."""
        action, state = self.window.action_bars.actions[key], self.ui.state
        self.window.action_bars.update_actions()
        if key == "quit":
            self.ui.page.confirm_close = lambda: False  # A page's veto keeps the walk going.
        elif key in ("undo", "redo") and not action.isEnabled():
            state.push_undo_step("Nothing", int, int)
            if key == "redo":
                state.undo()
        elif key.endswith("_step") and not action.isEnabled():
            self.window.panels.toggle_presentation()
        elif not action.isEnabled():
            if self.window.panels.is_presenting:
                self.window.panels.toggle_presentation()
            self.window.show_page("faces" if key == "primary_action" else "scatter")
            state.train()
        action.trigger()

    def get_steps(self):
        """Return {step: weight}."""
        use, rng = self.use_widget, self.rng
        return {
            lambda: self.window.show_page(rng.choice(list(PAGES))): 6,
            partial(use, QTabBar, self.click_inside): 1,
            partial(use, QAbstractButton, QAbstractButton.click): 12,
            self.window.page_area.click_primary_button: 2,
            partial(use, QComboBox, self.select_option): 6,
            partial(use, QSlider, self.press_key): 2,
            partial(use, QAbstractSpinBox, self.press_key): 2,
            partial(use, QLineEdit, self.type_text): 2,
            partial(use, QAbstractScrollArea, self.click_inside): 6,
            partial(use, QAbstractScrollArea, self.press_key): 2,
            partial(use, QWidget, self.use_custom_widget): 6,
            lambda: self.ui.drop_paths(rng.choice(self.sources), wait=False): 3,
            partial(self.ui.open_menu, "Export"): 1,
            lambda: self.trigger_action(rng.choice(["undo", "redo", "save"])): 2,
            partial(pause, 0.3): 2,
        }


@pytest.mark.timeout(600 + STEP_COUNT)
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_walk_covers_every_action_and_raises_nothing(
    ui, camera, dataset_directory, tmp_path, seed
):
    portraits = load_sample_images()
    camera.set_frames(*map(footage.create_scene, portraits[4]), frames_each=8)
    get_sample_image(1, 7).save(tmp_path / "probe.png")
    Recipe(method="dcv", features="pixels").save(tmp_path / "recipe.json")
    (tmp_path / "empty").mkdir()
    sources = [
        dataset_directory,
        write_people(tmp_path / "one", {"Solo": 5}),
        write_people(tmp_path / "singles", {"A": 6, "<b>": 7}, 1),
        write_people(tmp_path / "eight", {f"p{index}": index for index in range(8)}, 3),
        footage.write_video(tmp_path / "clip.mp4", [footage.create_scene(portraits[0, 1])], 20),
        *(tmp_path / name for name in ("probe.png", "recipe.json", "empty", "absent", "saved.fwm")),
    ]
    user = RandomUser(ui, seed, tmp_path, sources)
    weights = user.get_steps()
    steps = user.rng.choices(list(weights), list(weights.values()), k=STEP_COUNT)
    steps += [partial(user.trigger_action, spec.key) for spec in ACTIONS]
    user.rng.shuffle(steps)
    timer = QTimer(ui.window, interval=10)
    # A timer does not fire inside its own slot, and an answer can open another dialog.
    timer.timeout.connect(lambda: QTimer.singleShot(0, ui.window, user.answer_dialog))
    timer.start()
    try:
        for step in steps:
            step()
            pause(user.rng.choice([0, 0, 0.01, 0.06]))
            wait_until(
                lambda: not (QApplication.activeModalWidget() or QApplication.activePopupWidget())
            )
            ui.raise_unexpected_errors()
        ui.state.cancel_jobs()
        wait_until(lambda: not ui.state.jobs.is_writing)
        pause(0.1)
    finally:
        timer.stop()
        for page in ui.window.page_area.pages.values():
            vars(page).pop("confirm_close", None)
    disabled_without_network = {"default_embedding_model"}
    assert user.triggered_keys | disabled_without_network == {spec.key for spec in ACTIONS}
    assert ui.state.trial is None or ui.state.trial.dataset is ui.state.dataset
