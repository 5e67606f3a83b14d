import base64
import io
import json
import re
import zipfile
from contextlib import suppress
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from workbench import Recipe, WorkbenchError
from workbench.reporting import export, fonts, styles
from workbench.reporting.figure_options import WIDTHS, FigureOptions
from workbench.reporting.figures import create_figure, render_figure
from workbench.reporting.report import Chart, HeatMap, Montage, Panels, Report, Series, Table
from workbench.reporting.serialization import deserialize_report, serialize_report

NAMES = ["<b>x</b>", "=1+1", "$\\bad_{$|%", "Zoë", "_顔", "CON"]
X = np.arange(1, 5)


def create_chart(labels):
    series = [
        Series(label, X, 10.0 * X + index, styles.get_curve_style(index), band=(9.0 * X, 12.0 * X))
        for index, label in enumerate(labels)
    ]
    return Chart("Title", "x", "y", series, marker=("Threshold", 2), caption="A caption. " * 20)


CHART = create_chart(NAMES)
FIGURES = [
    CHART,
    Panels("Panels", [replace(CHART, x_scale="log"), replace(CHART, y_scale="probit")]),
    HeatMap("Matrix", np.eye(6, dtype=int), NAMES, NAMES, "x", "y", "Images"),
    Montage("Faces", np.full((6, 8, 6, 3), (200, 90, 30), np.uint8), NAMES, 3, ["One", "Two"]),
]
each_figure = pytest.mark.parametrize("figure", FIGURES, ids=lambda figure: type(figure).__name__)


@each_figure
def test_vector_formats_keep_names_as_text_and_have_no_type_3_font(figure):
    settings = dict(matplotlib.rcParams)
    drawing, document = render_figure(figure, "svg").decode(), render_figure(figure, "pdf")
    assert ElementTree.fromstring(drawing).tag.endswith("svg")
    assert all(name in drawing for name in NAMES[1:])
    assert b"/CIDFontType2" in document
    assert b"/Type3" not in document
    assert dict(matplotlib.rcParams) == settings


@each_figure
def test_the_grayscale_style_has_no_color(figure):
    content = render_figure(figure, "png", FigureOptions("single-column", is_grayscale=True))
    pixels = np.asarray(Image.open(io.BytesIO(content)).convert("RGB"))
    assert pixels.shape[1] == 3.5 * 300
    assert not np.ptp(pixels, axis=2).any()
    assert 0.2 < (pixels == 255).mean() < 0.99


@pytest.mark.parametrize("width", WIDTHS)
def test_long_names_leave_the_plot_its_size_and_stay_inside_the_figure(width):
    sizes = []
    for labels in (["A", "B"], [f"{'Wolfeschlegelsteinhausen ' * 4}{i}" for i in range(8)]):
        figure = create_figure(create_chart(labels), FigureOptions(width))
        figure.savefig(io.BytesIO(), format="png", dpi=figure.dpi)
        axes_box = figure.axes[0].get_tightbbox()
        sizes.append(figure.axes[0].get_window_extent().size)
        assert figure.get_figwidth() == WIDTHS[width][1]
        for artist in (*figure.legends, *figure.texts):
            box = artist.get_window_extent()
            assert all(figure.bbox.contains(*corner) for corner in box.corners())
            assert not box.overlaps(axes_box)
    assert sizes[1] == pytest.approx(sizes[0], rel=0.03)


def test_title_and_caption_are_optional():
    options = FigureOptions(has_title=False, has_caption=False)
    assert (len(create_figure(CHART).texts), len(create_figure(CHART, options).texts)) == (2, 0)


def test_a_missing_character_selects_an_installed_font_that_has_it():
    character = (
        "\N{MATHEMATICAL BOLD SCRIPT CAPITAL A}"  # In Matplotlib's STIX, not in DejaVu Sans.
    )
    default, fallback = fonts.select_font_families(f"Ann {character}")
    font = matplotlib.font_manager.get_font(matplotlib.font_manager.findfont(fallback))
    assert font.get_char_index(ord(character))
    assert fonts.select_font_families("Zoë") == [default]


def test_a_method_keeps_its_style_and_shares_no_color_with_a_person():
    kdcv, ica, second_kdcv = styles.get_method_styles(["kdcv", "ica", "kdcv"])
    assert styles.get_method_styles(["ica", "kdcv"]) == [ica, kdcv]
    assert len({kdcv.color, ica.color, second_kdcv.color}) == 3
    assert not set(styles.METHOD_COLORS) & set(styles.PERSON_COLORS)


def test_the_html_report_is_self_contained_and_records_its_provenance(small_dataset, tmp_path):
    table = Table("顔", ["Name"], [[name] for name in NAMES])
    report = Report("<i>T", NAMES, [table, table], [CHART], [Recipe(seed=7).as_dict()])
    export.write_report_directory(tmp_path, report, small_dataset, "face-workbench evaluate")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert not any(tag in page for tag in ("<b>", "<i>"))
    for text in (small_dataset.fingerprint, "seed=7", "numpy", "Zoë", "face-workbench evaluate"):
        assert text in page
    (source,) = re.findall(r'(?:src|href)="(.*?)"', page)
    assert Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2]))).format == "PNG"
    assert {path.name for path in tmp_path.glob("*.csv")} == {"result.csv", "result_2.csv"}


def list_slots(value):
    """Return the (container, key) of every value in a JSON document."""
    keys = (
        range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ()
    )
    return [slot for key in keys for slot in [(value, key), *list_slots(value[key])]]


@given(st.integers(0, 10_000), st.sampled_from([None, -1, 0, 1.5, "", "x", [], [[]], {}, True]))
def test_a_damaged_stored_report_is_refused_or_usable(index, replacement):
    table = Table("T", ["A"], [[1.0], [2.0]], best=[(1, 0)])
    stored = serialize_report(Report("R", ["Text"], [table], [create_chart("A"), *FIGURES[2:]]))
    slots = list_slots(stored)
    container, key = slots[index % len(slots)]
    container[key] = replacement
    with suppress(WorkbenchError):
        report = deserialize_report(stored)
        assert all(export.format_table(table, "tex") for table in report.tables)
        assert all(isinstance(figure.title, str) for figure in report.figures)


def test_every_kind_of_figure_is_restored_and_so_is_the_former_name_of_a_montage():
    stored = serialize_report(Report("R", figures=FIGURES))
    former = json.loads(json.dumps(stored).replace('"Montage"', '"Gallery"'))
    assert former != stored
    assert serialize_report(deserialize_report(former)) == stored


def test_the_report_of_a_format_2_run_opens(shared):
    with zipfile.ZipFile(shared / "fixtures" / "v2-workspace.fwm") as archive:
        slots = list_slots(json.loads(archive.read("model.json")))
    (stored,) = [container[key] for container, key in slots if key == "report"]
    report = deserialize_report(stored)
    assert report.tables[0].format_rows()[0][:2] == ["DCV", "100.00 ± 0.00"]
    assert render_figure(report.figures[0], "svg").count(b"DCV")
