"""Operating the Live and Register pages through real input events."""

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLineEdit

from testkit.driver import wait_until


def get_labels(ui):
    """Return the labels on the video, from left to right."""
    video = ui.page.video
    faces = sorted(video.faces, key=lambda face: video.map_box(face.box).left())
    return [face.describe() for face in faces]


def wait_for_labels(ui, *labels):
    wait_until(lambda: [label.rstrip(" 0123456789") for label in get_labels(ui)] == list(labels))


def click_face(ui, label=""):
    """Click the largest face whose label starts with `label`."""
    video = ui.page.video
    faces = [face for face in video.faces if face.label.startswith(label)]
    box = max((face.box for face in faces), key=lambda box: box[2])
    ui.move_pointer(video, video.map_box(box).center(), click=True)


def type_name(ui, name, *answers):
    """Type into whatever has the focus, which a click on a face gives to the name field."""
    QTest.keyClicks(ui.window.focusWidget(), name)
    if answers:
        ui.queue_answers(*answers)
    QTest.keyClick(ui.find_widget("Name"), Qt.Key.Key_Return)
    ui.wait_until_idle()


def play_to_end(ui, path):
    ui.queue_answers(path)
    ui.click_button("Open video…")
    wait_until(lambda: ui.page.controller.has_ended)
    ui.wait_until_idle()


def submit_meeting_title(ui, button, title):
    """Press `button`, and enter `title` in the meeting dialog that it opens."""

    def fill_dialog(dialog):
        QTest.keyClicks(dialog.findChild(QLineEdit), title)
        dialog.accept()

    ui.queue_answers(fill_dialog)
    ui.click_button(button)
