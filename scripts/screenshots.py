"""Regenerate the screenshots in assets/, from the sample database alone."""

import os
import tempfile
import time
from pathlib import Path

from PIL import Image
from PySide6.QtCore import QEvent, QPointF
from PySide6.QtGui import QHoverEvent
from PySide6.QtWidgets import QApplication, QLineEdit

from testkit import footage
from testkit.driver import Driver, start_window, wait_until
from workbench import Recognizer
from workbench.gui.preferences import set_theme_name

ASSET_DIRECTORY = Path(__file__).parents[1] / "assets"


def save_screenshot(ui: Driver, name: str) -> None:
    ui.wait_until_idle()
    ui.window.statusBar().clearMessage()
    ui.window.messages.dismiss_all()  # A notice can name a directory of this machine.
    for box in ui.window.findChildren(QLineEdit):
        box.deselect()
    ui.window.page_area.setFocus()
    for tabs in ui.find_widgets("Pages"):
        QApplication.sendEvent(tabs, QHoverEvent(QEvent.Type.HoverLeave, *[QPointF(-1, -1)] * 3))
    path = ASSET_DIRECTORY / f"{name}.png"
    ui.save_screenshot(path)
    with Image.open(path) as image:
        image.convert("RGB").save(path, optimize=True)


def capture_sample_pages(ui: Driver) -> None:
    save_screenshot(ui, "scatter")
    ui.type_text("Train per person", "2")
    ui.show_page("side-by-side")
    save_screenshot(ui, "compare")
    ui.click_button("How it works section")
    ui.click_button("Next step")
    save_screenshot(ui, "how-it-works")
    set_theme_name("dark")
    ui.show_page("results")
    save_screenshot(ui, "results")
    set_theme_name("light")


def capture_live_page(ui: Driver, scratch_directory: Path) -> None:
    model_path = scratch_directory / "Sample group.fwm"
    Recognizer(footage.create_group([f"s{number}" for number in range(4, 14)])).save(model_path)
    ui.drop_paths(model_path)
    scene = footage.create_scene(footage.PORTRAITS[1, 7])
    ui.drop_paths(footage.write_video(scratch_directory / "sample.mp4", [scene], 1800))
    ui.click_button("Five methods")
    wait_until(lambda: ui.page.video.faces)
    deadline = time.monotonic() + 4
    wait_until(lambda: time.monotonic() > deadline)
    save_screenshot(ui, "live")


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        os.environ["XDG_CONFIG_HOME"] = os.environ["XDG_DATA_HOME"] = directory
        ui = start_window(size=(1360, 820), theme="light")
        capture_sample_pages(ui)
        capture_live_page(ui, Path(directory))
        ui.close()


if __name__ == "__main__":
    main()
