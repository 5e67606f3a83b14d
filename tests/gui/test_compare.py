import csv
import json
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from PySide6.QtCore import QPointF, Qt
from PySide6.QtWidgets import QPlainTextEdit

from testkit.driver import wait_until
from testkit.images import get_sample_image
from workbench.cli.main import run_command_line


@pytest.fixture
def run_command(capsys):
    def run(command):
        capsys.readouterr()
        assert run_command_line(None, [*shlex.split(command)[1:], "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def lighting_ui(create_ui, tmp_path):
    """Six people with Yale B's file names, whose images darken toward one side with the angle."""
    for person in range(6):
        (directory := tmp_path / "faces" / f"yaleB{person:02}").mkdir(parents=True)
        for index, azimuth in enumerate((0, 5, 10, 20, 25, 35, 50, 60, 70, 110)):
            image = np.asarray(get_sample_image(person, index), float)
            shading = np.linspace(1, 1 - azimuth / 115, image.shape[1]) ** 3
            path = directory / f"{directory.name}_P00A+{azimuth:03}E+00.pgm"
            Image.fromarray((image * shading).astype(np.uint8)).save(path)
    ui = create_ui(tmp_path / "faces")
    ui.select_option("Features", "Wavelet")
    return ui


def get_panel_figures(ui):
    return [label.text() for label in ui.find_widgets("Panel figures")]


def get_means(ui, column):
    return [text.partition(" ±")[0] for text in ui.get_items("Report table", column)]


def format_values(results, key):
    return [f"{each[key]:.2f}" for each in results]


def assert_curves_equal(chart, results, key="accuracy"):
    assert [series.label for series in chart.series] == [each["title"] for each in results]
    for series, each in zip(chart.series, results, strict=True):
        assert series.y == pytest.approx(each[key])


def test_side_by_side_panels_are_aligned_linked_and_equal_the_command(lighting_ui, run_command):
    ui = lighting_ui
    ui.show_page("side-by-side")
    ui.click_button("Only where they differ")
    plots = ui.find_widgets("Feature scatter")
    assert [len(plot.projection.points) for plot in plots] == [30] * 5
    assert np.abs(plots[0].projection.prototypes - plots[1].projection.prototypes).max() < 0.5
    pixels = plots[1].map_to_pixels(plots[1].projection.points[0])
    ui.move_pointer(plots[1], QPointF(*pixels), click=True)
    ui.wait_until_idle()
    assert {plot.selected_rows for plot in plots} == {ui.state.selected_rows} != {()}
    results = run_command(ui.copy_command())["results"]
    expected = [f"{each['accuracy']:.1f}" for each in results]
    assert [text.partition("%")[0] for text in get_panel_figures(ui)] == expected
    ui.select_option("Projection", "t-SNE")
    assert all(plot.projection.axis_titles[0].startswith("t-SNE") for plot in plots)


def test_pins_are_compared_renamed_and_removed_one_by_one(orl, run_command):
    orl.show_page("experiments")
    orl.trigger_recipe_menu("Compare only this")
    orl.click_button("Pin current recipe")
    orl.select_option("Features", "Wavelet")
    orl.show_page("side-by-side")
    orl.click_button("Only where they differ")
    first, second = (plot.projection for plot in orl.find_widgets("Feature scatter"))
    expected_count = (first.predicted_labels != second.predicted_labels).sum()
    assert len(orl.get_items("Disagreements")) == expected_count > 0
    orl.click_button("Pin current recipe")
    orl.click_item("Recipes", 5)
    orl.queue_answers("<b>Base, line")
    orl.trigger_recipe_menu("Rename pin")
    titles = [label.text() for label in orl.find_widgets("Panel title")]
    assert titles[1] == "<b>Base, line"
    expected = [f"{each['accuracy']:.1f}%" for each in run_command(orl.copy_command())["results"]]
    assert list(orl.get_key_figures().values()) == expected
    orl.trigger_recipe_menu("Remove")
    assert [pin.recipe.features for pin in orl.state.pins] == ["wavelet"]


def test_command_gives_the_accuracy_of_the_window(orl, run_command):
    orl.select_option("Preset", "KDCV paper")
    orl.type_text("Seed", "12")
    orl.type_text("Train per person", "2")
    orl.type_text("Ridge value", "0.123456789")
    orl.wait_until_idle()
    assert run_command(orl.copy_command())["accuracy"] == pytest.approx(orl.state.trial.accuracy)


@pytest.mark.parametrize("protocol", ["Random", "K-fold", "Leave one out"])
def test_experiment_equals_its_command(lighting_ui, run_command, protocol):
    ui = lighting_ui
    ui.show_page("experiments")
    ui.trigger_recipe_menu("Compare the four kernels")
    ui.select_option("Split", protocol)
    ui.click_button("Run")
    assert get_means(ui, 1) == format_values(run_command(ui.copy_command())["results"], "accuracy")
    assert len(ui.find_widget("Figure").figure.series) == 4


def test_subset_table_with_and_without_tan_triggs_equals_its_command(lighting_ui, run_command):
    ui = lighting_ui
    ui.select_option("Split", "Yale B lighting subsets")
    ui.show_page("experiments")
    ui.select_option("Variants", "± Tan-Triggs")
    ui.click_button("Run")
    ui.select_option("Shown table", "Accuracy by subset")
    results = run_command(ui.copy_command())["results"]
    assert ui.get_items("Report table") == [each["title"] for each in results]
    assert len(results) == 10
    for column, subset in enumerate("2345", 1):
        assert get_means(ui, column) == [f"{each['groups'][subset]:.2f}" for each in results]
    assert len({each["groups"]["5"] for each in results}) > 1


def test_det_figure_and_exported_scores_equal_the_command(lighting_ui, run_command, tmp_path):
    ui = lighting_ui
    ui.show_page("verification")
    ui.trigger_recipe_menu("Compare the four kernels")
    ui.type_text("Repeats", "2")
    ui.type_text("FAR", "5")
    ui.click_button("Run")
    data = run_command(ui.copy_command())
    assert data["far"] == 0.05
    for column, key in ((1, "eer"), (3, "tar"), (4, "dir")):
        assert get_means(ui, column) == format_values(data["results"], key)
    chart = ui.find_widget("Figure").figure
    assert (chart.x_scale, chart.y_scale, len(chart.series)) == ("probit", "probit", 4)
    assert ui.get_key_figures()["Best EER"] == f"{min(r['eer'] for r in data['results']):.2f}%"
    ui.queue_answers(tmp_path / "scores.csv")
    ui.trigger_menu("Export", "All scores")
    with (tmp_path / "scores.csv").open(encoding="utf-8-sig") as stream:
        rows = [
            row for row in csv.DictReader(stream) if row["recipe"] == data["results"][0]["title"]
        ]
    assert len(rows) == 2 * 30 * 6


@pytest.mark.parametrize(
    ("variable", "values", "metric"),
    [
        ("Gamma scale", "0.5,4,32", "Accuracy"),
        ("Occlusion", "0,0.3,0.6", "Accuracy"),
        ("Blur", "0,4", "EER"),
    ],
)
def test_sweep_equals_its_command(lighting_ui, run_command, variable, values, metric):
    ui = lighting_ui
    ui.show_page("sweeps")
    ui.trigger_recipe_menu("Compare only this")
    ui.type_text("Repeats", "2")
    ui.select_option("Metric", metric)
    ui.select_option("Variable", variable)
    ui.type_text("Values", values)
    ui.wait_until_idle()
    chart = ui.find_widget("Figure").figure
    assert_curves_equal(chart, run_command(ui.copy_command())["results"], metric.lower())
    assert np.ptp(chart.series[0].y) > 0


def test_invalid_sweep_values_are_reported(ui):
    ui.show_page("sweeps")
    ui.type_text("Values", "1,x")
    ui.wait_until_idle()
    assert "gamma_scale" in ui.get_message()
    assert not ui.state.runs


def test_pairs_file_equals_its_command(create_ui, run_command, tmp_path):
    directory = tmp_path / "numbered"
    for person in range(12):
        (directory / f"P{person}").mkdir(parents=True)
        for index in range(3):
            path = directory / f"P{person}" / f"P{person}_{index + 1:04}.png"
            Image.fromarray(np.asarray(get_sample_image(person, index))).save(path)
    lines = ["3 2"]
    for first, second in ((0, 1), (2, 3), (4, 5)):
        lines += [
            f"P{first} 1 2",
            f"P{second} 1 3",
            f"P{first} 1 P{second} 2",
            f"P{first} 3 P{second} 1",
        ]
    (tmp_path / "pairs.txt").write_text("\n".join(lines))
    ui = create_ui(directory)
    ui.show_page("experiments")
    ui.trigger_recipe_menu("Compare the four kernels")
    ui.click_button("Pairs")
    ui.queue_answers(tmp_path / "pairs.txt")
    ui.click_button("Open pairs file…")
    ui.click_button("Run")
    assert "--pairs" in (command := ui.copy_command())
    assert get_means(ui, 1) == format_values(run_command(command)["results"], "accuracy")


def test_result_is_stale_exactly_while_its_settings_differ(ui):
    ui.show_page("experiments")
    ui.trigger_recipe_menu("Compare only this")
    ui.click_button("Run")
    command = ui.copy_command()
    assert not ui.page.is_result_stale()
    ui.select_option("Kernel", "Laplacian")
    assert ui.page.is_result_stale()
    assert ui.copy_command() == command
    ui.select_option("Kernel", "Gaussian")
    assert not ui.page.is_result_stale()


def test_cancelled_experiment_keeps_its_partial_result_out_of_the_history(ui):
    ui.show_page("experiments")
    ui.type_text("Repeats", "5000")
    ui.click_button("Run", wait=False)
    wait_until(lambda: ui.find_widgets("Report text", QPlainTextEdit))
    wait_until(lambda: ui.find_widgets("Cancel"))
    ui.click_button("Cancel")
    assert "of 5000 done" in ui.find_widget("Report text").toPlainText()
    assert ui.page.get_subtitle().startswith("Stopped early.")
    assert not ui.state.runs


def test_runs_are_saved_renamed_compared_rerun_and_deleted(ui, create_ui, run_command, tmp_path):
    ui.show_page("experiments")
    ui.trigger_recipe_menu("Compare only this")
    for features in ("Wavelet", "Pixels"):
        ui.select_option("Features", features)
        ui.click_button("Run")
    ui.show_page("runs")
    ui.queue_answers("Pixel run")
    ui.click_button("Rename…")
    ui.queue_answers(tmp_path / "model.fwm")
    ui.trigger_menu("File", "Save")
    ui.close()
    ui = create_ui(tmp_path / "model.fwm")
    ui.show_page("runs")
    assert [text.splitlines()[0] for text in ui.get_items("Runs")] == ["Pixel run", "Evaluation"]
    saved_accuracy = get_means(ui, 1)
    assert saved_accuracy == [f"{run_command(ui.copy_command())['accuracy']:.2f}"]
    ui.click_item("Runs", 1, modifiers=Qt.KeyboardModifier.ControlModifier)
    ui.wait_until_idle()
    assert ui.get_items("Report table") == ["Evaluation", "Pixel run"]
    assert len(ui.find_widget("Figure").figure.series) == 2
    ui.click_item("Runs", 0)
    ui.wait_until_idle()
    ui.click_button("Rerun")
    assert (ui.state.runs[-1].title, get_means(ui, 1)) == ("Pixel run (2)", saved_accuracy)
    ui.click_button("Delete")
    assert len(ui.get_items("Runs")) == 2
    ui.trigger_menu("Edit", "Undo")
    assert len(ui.get_items("Runs")) == 3


def test_a_format_2_run_opens_exports_its_scores_reruns_and_compares(create_ui, shared, tmp_path):
    ui = create_ui(shutil.copy(shared / "fixtures/v2-workspace.fwm", tmp_path))
    ui.show_page("runs")
    (stored,) = ui.page.get_report().data["results"]
    ui.queue_answers(tmp_path / "scores.csv")
    ui.trigger_menu("Export", "All scores")
    assert pd.read_csv(tmp_path / "scores.csv")["genuine"].sum() == stored["tested"]
    ui.click_button("Rerun")
    ui.click_item("Runs", 1, modifiers=Qt.KeyboardModifier.ControlModifier)
    ui.wait_until_idle()
    assert ui.get_items("Report table") == ["Evaluation", "Evaluation (2)"]
    assert get_means(ui, 2) == [f"{stored['accuracy']:.2f}"] * 2


def test_development_threshold_and_group_rates_equal_the_command(lighting_ui, run_command):
    ui = lighting_ui
    ui.select_option("Split", "Yale B lighting subsets")
    ui.show_page("verification")
    ui.trigger_recipe_menu("Compare only this")
    ui.select_option("Development", "subset 3")
    ui.click_button("Normalise scores")
    ui.click_button("Run")
    command = ui.copy_command()
    assert "--normalize-scores" in command
    (result,) = run_command(command)["results"]
    assert get_means(ui, 4) == format_values([result["thresholds"]["eer"]], "hter")
    ui.select_option("Shown table", "FNMR (%) by subset")
    assert list(result["groups"]) == ["2", "4", "5"]
    assert get_means(ui, 3) == [f"{result['groups']['5']['fnmr']:.2f}"]


@pytest.mark.parametrize(
    ("page", "mode", "ignored"),
    [
        ("experiments", "Pairs", ["Split", "Repeats", "Curve"]),
        ("experiments", "KICA paper", ["Split", "Method", "Variants"]),
        ("sweeps", "Tuning grid", ["Repeats", "Variants", "Values"]),
        ("verification", "Naming threshold", ["Split", "Repeats", "FAR"]),
    ],
)
def test_a_mode_hides_the_controls_that_it_ignores(ui, page, mode, ignored):
    ui.show_page(page)
    assert all(map(ui.find_widgets, ignored))
    ui.click_button(mode)
    assert not any(map(ui.find_widgets, ignored))


def test_auto_tune_adopts_the_winner_and_so_does_a_click(orl, run_command):
    orl.type_text("Gamma scale value", "100")
    orl.trigger_menu("Run", "Auto-tune")
    assert orl.get_text("Tuning summary").startswith("Selected")
    assert run_command(orl.copy_command())["recipe"] == orl.state.trial.recipe.as_dict()
    assert orl.state.recipe.features == "auto"
    grid = orl.find_widget("Tuning cells")
    orl.move_pointer(grid, grid.visualItemRect(grid.item(2, 1)).toRectF().center(), click=True)
    orl.wait_until_idle()
    assert orl.state.recipe.get_changes() == {"kernel": "poly", "degree": 3, "ridge": 1e-3}
    assert not orl.page.is_result_stale()
    orl.select_option("Features", "Wavelet")
    assert orl.page.is_result_stale()


def test_paper_runs_on_the_sample_whatever_is_open(ui):
    ui.show_page("experiments")
    ui.click_button("KDCV paper")
    ui.click_button("Reproduce")
    assert len(ui.get_items("Report table")) == 6
    assert ui.copy_command() == "face-workbench reproduce kdcv"
    ui.select_option("Shown figure", "Figure 2. Five people's test images on two features")
    assert {s.label for s in ui.find_widget("Figure").figure.charts[0].series} >= {"s1", "s5"}
    ui.click_button("KICA paper")
    assert ui.page.get_report() is None
    assert ui.copy_command() == "face-workbench reproduce kica"
