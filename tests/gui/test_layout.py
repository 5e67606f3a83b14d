"""Every page fits a small screen, also in presentation mode, and the panels follow the page."""

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QApplication, QPushButton, QTabBar

from workbench.gui.page_table import PAGES, SECTIONS

Key = Qt.Key
# 1440 x 900 at scale 1.5, which is also less than 1024 x 768.
SMALL_SIZE = (960, 600)


def find_oversized_pages(ui, size):
    """Return the minimum window size of each page and mode that needs more than `size`."""
    sizes = {}
    for key in PAGES:
        ui.window.show_page(key)
        ui.wait_until_idle()
        sizes[key] = ui.window.minimumSizeHint().toTuple()
        for button in ui.page.findChildren(QPushButton):
            if button.property("role") == "segment" and button.isVisible():
                button.click()
                QApplication.processEvents()
                ui.page.refresh()
                QApplication.processEvents()
                sizes[f"{key}: {button.text()}"] = ui.window.minimumSizeHint().toTuple()
    return {key: (w, h) for key, (w, h) in sizes.items() if w > size[0] or h > size[1]}


def test_every_page_fits_a_small_screen_and_a_presentation(create_ui, dataset_directory):
    ui = create_ui(dataset_directory, size=SMALL_SIZE)
    ui.select_option("Kernel", "Polynomial")  # It has the most parameters.
    assert find_oversized_pages(ui, SMALL_SIZE) == {}
    assert ui.window.action_bars.toolbar.sizeHint().width() <= SMALL_SIZE[0]
    ui.window.panels.set_presenting(True, screen_size=(1024, 768))
    assert find_oversized_pages(ui, (1024, 768)) == {}


def test_a_narrow_window_shows_one_panel_at_a_time(create_ui, dataset_directory):
    ui = create_ui(dataset_directory, size=SMALL_SIZE)

    def get_shown_panels():
        return [name for name in ("Recipes", "People") if ui.find_widgets(name)]

    assert get_shown_panels() == ["Recipes"]
    ui.click_button("People list")
    assert get_shown_panels() == ["People"]
    ui.window.resize(1280, 720)
    ui.wait_until_idle()
    assert get_shown_panels() == ["Recipes", "People"]


def test_tabs_keep_their_position_when_a_page_hides_the_side_panel(ui):
    positions = set()
    for key in ("experiments", "runs"):
        ui.show_page(key)
        tabs = ui.find_widget("Pages", QTabBar)
        positions.add(tabs.mapTo(ui.window, QPoint()).toTuple())
    assert not ui.find_widgets("Recipes")
    assert len(positions) == 1


@pytest.mark.parametrize("exit_key", [Key.Key_F11, Key.Key_Escape])
def test_presentation_mode_has_large_type_and_steps_by_keys(ui, exit_key):
    def get_font_sizes():
        return QApplication.font().pointSizeF(), ui.find_widget("Subtitle").font().pointSizeF()

    area, usual_sizes = ui.window.page_area, get_font_sizes()
    ui.press_shortcut(Key.Key_F11)
    assert ui.window.isFullScreen()
    assert not ui.window.menuBar().isVisible()
    assert ui.find_widgets("Kernel")
    assert all(large > usual for large, usual in zip(get_font_sizes(), usual_sizes, strict=True))
    ui.press_shortcut(Key.Key_PageDown)
    assert area.page_key == list(PAGES)[1]
    ui.window.show_page(lesson_key := SECTIONS[2].pages[0].key)
    ui.wait_until_idle()
    first_step = ui.window.grab().toImage()
    ui.press_shortcut(Key.Key_Right)
    ui.wait_until_idle()
    assert area.page_key == lesson_key
    assert ui.window.grab().toImage() != first_step
    ui.press_shortcut(exit_key)
    assert not ui.window.isFullScreen()
    assert get_font_sizes() == pytest.approx(usual_sizes)
