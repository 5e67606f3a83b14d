"""Render assets/collapse.gif: ORL faces moving from pixel space to DCV's feature space."""

import os
import sys
from pathlib import Path

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

import numpy as np
from PIL import Image, ImageQt
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QSlider

from workbench import Recipe, load_dataset
from workbench.app.experiments.feature_space import ViewRequest, compute_view
from workbench.datasets.splits import SplitProtocol
from workbench.feature_space.projection import ProjectionSettings
from workbench.gui import theme
from workbench.gui.plots.scatter_controls import ScatterLegend
from workbench.gui.plots.scatter_plot import ScatterPlot
from workbench.gui.plots.scatter_renderer import ScatterOptions
from workbench.gui.widgets.controls import create_label
from workbench.gui.widgets.layout import STRETCH, create_column, create_panel, create_row
from workbench.recognition.trial import run_trial

OUTPUT_PATH = Path(__file__).parents[1] / "assets" / "collapse.gif"
SIZE = 880, 500
PERSON_COUNT = 10
TRAIN_PER_PERSON = 7
FRAME_COUNT = 30
FRAME_MS, START_PAUSE_MS, END_PAUSE_MS = 60, 1400, 2600
MAX_BYTES = 1_500_000


def render_frames():
    dataset = load_dataset()
    protocol = SplitProtocol("first", train_per_person=TRAIN_PER_PERSON)
    recipe = Recipe(method="dcv", features="pixels", mirror=False, ridge=0)
    trial = run_trial(dataset, recipe, protocol.create_splits(dataset)[0])
    settings = ProjectionSettings(includes_training=True)
    view = compute_view(ViewRequest(trial, tuple(range(PERSON_COUNT)), settings, True))

    plot, slider = ScatterPlot(compact=True), QSlider(Qt.Orientation.Horizontal, maximum=1000)
    plot.set_options(ScatterOptions(shows_ellipses=True))
    title = create_label("DCV maps all training images of a person to one point", "title")
    credit = create_label("ORL faces, AT&T Laboratories Cambridge", "caption")
    ends = [create_label(text, "strong") for text in ("Pixel space", "DCV space")]
    rows = create_row(title, STRETCH, credit), plot, ScatterLegend()
    window = create_panel(create_column(*rows, create_row(ends[0], slider, ends[1]), grow=plot), 14)
    palette = window.palette()
    palette.setColor(palette.ColorRole.Window, theme.get_color("base"))
    window.setPalette(palette)
    window.resize(*SIZE)
    window.show()
    QApplication.processEvents()
    for fraction in (1 - np.cos(np.linspace(0, np.pi, FRAME_COUNT))) / 2:
        plot.show_projection(view.get_projection(fraction), covered_points=view.covered_points)
        slider.setValue(round(1000 * fraction))
        frame = window.grab()
        while plot.renderer.sprites.is_incomplete:
            QApplication.processEvents()
            frame = window.grab()
        yield ImageQt.fromqpixmap(frame).convert("RGB")


def write_gif(frames, path):
    """One palette without dithering keeps unchanged pixels identical, so they compress away."""
    sheet = Image.fromarray(np.vstack([frames[0], frames[len(frames) // 2], frames[-1]]))
    palette = sheet.quantize(255, Image.Quantize.MAXCOVERAGE, kmeans=2)
    first, *others = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    durations = [START_PAUSE_MS, *[FRAME_MS] * (len(frames) - 2), END_PAUSE_MS]
    first.save(path, save_all=True, append_images=others, duration=durations, loop=0, optimize=True)


def main():
    application = QApplication([])
    theme.apply_theme("light")
    write_gif(list(render_frames()), OUTPUT_PATH)
    application.quit()
    size = OUTPUT_PATH.stat().st_size
    print(f"Wrote {OUTPUT_PATH} ({size:,} bytes).")
    return 0 if size <= MAX_BYTES else f"The file exceeds MAX_BYTES={MAX_BYTES:,}."


if __name__ == "__main__":
    sys.exit(main())
