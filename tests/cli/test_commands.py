import json
import os
import shlex
import subprocess
import sys

import pytest

from testkit.images import get_sample_image, write_people
from workbench import Recipe, Recognizer, load_dataset
from workbench.cli.main import run_command_line
from workbench.datasets.splits import SplitProtocol
from workbench.evaluation.experiments import commands
from workbench.evaluation.experiments.execution import compute_report
from workbench.evaluation.experiments.pair_file import read_pair_file
from workbench.evaluation.experiments.request import Request
from workbench.evaluation.recipe_sets import create_method_recipes
from workbench.features.cache import FeatureCache
from workbench.methods.registry import unregister_method
from workbench.recognition import plugins

WAVELET = Recipe(features="wavelet")
PLUGIN_SOURCE = """
from sklearn.neighbors import NearestCentroid
from workbench import register_method

register_method("centroid", NearestCentroid)
register_method("failing", lambda: 1 / 0)
"""


@pytest.fixture(autouse=True)
def _use_posix_quoting(monkeypatch):
    """Copied commands are parsed with `shlex`, on Windows too."""
    monkeypatch.setattr("workbench.utils.shell._quote_for_powershell", shlex.quote)


@pytest.fixture
def run_command(capsys, tmp_path, monkeypatch):
    """Returns standard error for a failure, and otherwise standard output, parsed if JSON."""
    monkeypatch.chdir(tmp_path)

    def run_words(*words, status=0):
        actual_status = run_command_line(None, [str(word) for word in words])
        output, run_words.notices = capsys.readouterr()
        assert actual_status == status, run_words.notices
        return run_words.notices if status else json.loads(output) if "--json" in words else output

    return run_words


@pytest.fixture
def partitioned_directory(tmp_path):
    """Three people with 4 training and 2 test images each; Cy's test images show Ann."""
    directory = tmp_path / "my faces"
    write_people(directory / "train", {"Ann": 0, "Bob": 1, "Cy": 2})
    for name, person, offset in (("Ann", 0, 4), ("Bob", 1, 4), ("Cy", 0, 6)):
        (directory / "test" / name).mkdir(parents=True)
        for index in range(2):
            get_sample_image(person, offset + index).save(
                directory / f"test/{name}/{index + 4}.png"
            )
    return directory


@pytest.fixture
def plugin_path(tmp_path, monkeypatch):
    monkeypatch.setattr(plugins, "_loaded_files", {})
    (tmp_path / "plugin.py").write_text(PLUGIN_SOURCE)
    yield tmp_path / "plugin.py"
    unregister_method("centroid")
    unregister_method("failing")


def remove_timings(results):
    return [{key: value for key, value in each.items() if key != "seconds"} for each in results]


def test_evaluate_is_seeded_and_a_recipe_file_equals_its_flags(run_command):
    split_flags = ("--train-per-person", 2, "--repeats", 3, "--json")
    Recipe(features="wavelet", kernel="poly", degree=3, mirror=False).save("r.json")
    flags = ("--features", "wavelet", "--kernel", "poly", "--degree", 3, "--no-mirror")
    result = run_command("evaluate", *split_flags, *flags)
    assert 75 < result["accuracy"] < 95
    assert min(result["std"], result["eer"], result["seconds"]) > 0
    assert 0.9 < result["auc"] < 1
    assert result["fingerprint"] == load_dataset().fingerprint
    assert run_command("evaluate", *split_flags, "--recipe", "r.json")["eer"] == result["eer"]
    assert run_command("evaluate", *split_flags, *flags, "--seed", 1)["eer"] != result["eer"]


def test_a_given_split_is_the_default_and_is_named(run_command, partitioned_directory):
    result = run_command("evaluate", partitioned_directory, "--repeats", 3, "--json")
    assert (result["correct"], result["tested"], len(result["accuracies"])) == (4, 6, 1)
    assert result["split"] == "the given train/test split"
    assert "The given split does not use --repeats" in run_command.notices
    for name in ("evaluate", "tune"):
        assert "the given train/test split" in run_command(name, partitioned_directory)
    flags = ("--test-where", "partition=train", "--group-by", "partition", "--json")
    assert list(run_command("evaluate", partitioned_directory, *flags)["groups"]) == ["train"]


def test_a_models_stored_recipe_is_the_starting_point(run_command, dataset_directory):
    Recognizer(dataset_directory, WAVELET.changed(kernel="poly", degree=3)).save("m.fwm")
    recipe = run_command("evaluate", "m.fwm", "--ridge", 0.5, "--json")["recipe"]
    assert recipe == WAVELET.changed(kernel="poly", degree=3, ridge=0.5).as_dict()
    recipe = run_command("evaluate", "m.fwm", "--preset", "default", "--json")["recipe"]
    assert (recipe["kernel"], recipe["features"]) == ("rbf", "gabor")


def test_tune_refuses_another_kind_of_output_before_any_work(
    run_command, dataset_directory, tmp_path
):
    Recognizer(dataset_directory, WAVELET).save("m.fwm")
    content = (tmp_path / "m.fwm").read_bytes()
    assert "not a recipe file" in run_command("tune", "nowhere", "-o", "m.fwm", status=1)
    assert (tmp_path / "m.fwm").read_bytes() == content
    result = run_command("tune", "m.fwm", "-o", "r.json", "--json")
    assert Recipe.load("r.json").as_dict() == result["recipe"]


def test_compare_writes_its_figures_tables_and_scores(run_command, dataset_directory, tmp_path):
    flags = ("--variant", "dcv", "--variant", "kernel=poly", "--repeats", 2, "--scores", "s.csv")
    result = run_command(
        "compare", dataset_directory, *flags, "--out", "out", "--greyscale", "--json"
    )
    assert [entry["title"] for entry in result["results"]] == ["DCV", "KDCV"]
    assert {"curve", "p_value", "eer", "fingerprint"} <= result["results"][0].keys()
    names = {path.name for path in (tmp_path / "out").iterdir()}
    assert {"det-curve.pdf", "roc-curve.png", "accuracy.tex", "report.html"} <= names
    assert len((tmp_path / "s.csv").read_text().splitlines()) == 1 + 2 * 2 * 6 * 3


def test_a_failing_plugin_is_reported_and_the_others_finish(
    run_command, dataset_directory, plugin_path
):
    flags = ("--variant", "failing", "--variant", "centroid", "--plugin", plugin_path, "--json")
    failing, centroid = run_command("compare", dataset_directory, *flags)["results"]
    assert "ZeroDivisionError" in failing["error"]
    assert "failing failed" in run_command.notices
    assert centroid["accuracy"] > 80
    assert "ZeroDivisionError" in run_command("evaluate", "faces", "--method", "failing", status=1)


@pytest.mark.parametrize(
    "experiment",
    [
        Request("compare", (WAVELET.changed(method="dcv", mirror=False),), SplitProtocol()),
        Request(
            "compare",
            create_method_recipes(Recipe(features="wavelet", preprocess="clahe", seed=3)),
            SplitProtocol("first", 2, seed=3),
            curve="features",
        ),
        Request(
            "verify",
            (WAVELET.changed(gamma=0.1), Recipe(method="eigenfaces", image_size="23x28")),
            SplitProtocol("k-fold", folds=2, seed=5),
            far=0.2,
            normalize_scores=True,
            development_where="partition=test",
        ),
        Request("sweep", create_method_recipes(WAVELET), variable="blur", values=(0, 5)),
        Request(
            "sweep",
            (WAVELET,),
            SplitProtocol(test_where="partition=test"),
            variable="ridge",
            values=(0.5, None),
            metric="eer",
        ),
        Request(
            "sweep",
            (WAVELET, WAVELET.changed(seed=1)),
            SplitProtocol("random", 1, 2),
            variable="shift",
            values=(0, 9),
        ),
    ],
    ids=["evaluate", "compare", "verify", "sweep-papers", "sweep-parameter", "sweep-perturbation"],
)
@pytest.mark.parametrize("is_model", [False, True])
def test_a_copied_command_gives_the_same_results(
    run_command, partitioned_directory, tmp_path, experiment, is_model
):
    dataset, source = load_dataset(partitioned_directory), None
    if is_model:  # Its stored recipe must not leak into the command's recipes.
        source = tmp_path / "m.fwm"
        Recognizer(dataset, Recipe(features="pixels", kernel="laplacian")).save(source)
    expected = compute_report(experiment, dataset, FeatureCache()).data["results"]
    words = shlex.split(commands.format_request_command(experiment, dataset, source))[1:]
    result = run_command(*words, "--json")
    actual = result.get("results") or [{key: result.get(key) for key in expected[0]}]
    assert remove_timings(actual) == remove_timings(expected)


def test_a_copied_command_has_import_choices_plugins_and_the_network(
    run_command, partitioned_directory, plugin_path, monkeypatch, tmp_path
):
    dataset = load_dataset(partitioned_directory, label_pattern=r"/(\w+)/")
    plugins.load_plugins(plugin_path)
    monkeypatch.setenv("FACE_WORKBENCH_EMBEDDING_MODEL", str(tmp_path / "my net.onnx"))
    recipe = Recipe(method="centroid", features="deep")
    words = shlex.split(commands.format_compare_command(dataset, (recipe,), SplitProtocol(), None))
    for flag, value in (
        ("--label-pattern", r"/(\w+)/"),
        ("--plugin", plugin_path),
        ("--embedding-model", tmp_path / "my net.onnx"),
        ("--split", "given"),
    ):
        assert words[words.index(flag) + 1] == str(value)


def test_pairs_run_from_a_copied_command(run_command, sample, tmp_path):
    (tmp_path / "pairs.txt").write_text("2 1\ns1 1 2\ns1 1 s2 1\ns3 1 2\ns3 1 s4 1\n")
    experiment = Request("pairs", (WAVELET,), pair_list=read_pair_file(tmp_path / "pairs.txt"))
    words = shlex.split(commands.format_request_command(experiment, sample))[1:]
    (expected,) = compute_report(experiment, sample, FeatureCache()).data["results"]
    result = run_command(*words, "--json")
    assert (result["accuracy"], result["std"]) == (expected["accuracy"], expected["std"])
    assert "4 pairs of pairs.txt in 2 folds" in run_command(*words)


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("evaluate nowhere", 1, "nowhere"),
        ("evaluate --train-per-person 10", 1, "choose at most 9"),
        ("evaluate --repeats many", 2, "--repeats"),
        ("evaluate --gamma nan", 1, "gamma must be"),
        ("evaluate --method svm", 1, "method must be one of"),
        ("evaluate --recipe none.json", 1, "none.json"),
        ("evaluate faces --kernel poly --degree 999 --gamma 99", 1, "overflows"),
        ("evaluate --train-where subset", 1, "FIELD=VALUE"),
        ("evaluate --group-by subset", 1, "no metadata field"),
        ("evaluate --pairs none.txt", 1, "none.txt"),
        ("evaluate --pairs none.txt --split first", 2, "omit --split"),
        ("evaluate nowhere --out faces/Ann/0.png", 1, "is a file"),
        ("evaluate nowhere --scores faces/Ann/0.png", 1, "must end in .csv"),
        ("compare --variant color=red", 1, "no setting color"),
        ("compare faces --split k-fold --curve training-size", 1, "--split random"),
        ("verify --far 5", 1, "far must be a fraction"),
        ("sweep", 2, "Give one --parameter"),
        ("sweep --parameter ridge=1,x", 1, "ridge must be"),
        ("sweep --perturbation fog=1", 1, "must be one of noise"),
        ("sweep faces --method dcv --parameter gamma=1,2", 1, "gamma has no effect"),
        ("evalute", 2, "the commands are"),
    ],
)
def test_a_mistake_gives_one_line(run_command, dataset_directory, words, status, cause):
    message = run_command(*words.split(), status=status)
    assert cause in message
    assert message.count("\n") == 1


def test_no_command_loads_qt(dataset_directory):
    script = (
        "import sys; from workbench.cli.main import run_command_line as run;"
        "status = run(None, ['--help']) or run(None, ['evaluate', sys.argv[1]]);"
        "sys.exit(status or 'PySide6' in sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", script, dataset_directory], check=True, capture_output=True
    )


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux can lack these.")
@pytest.mark.parametrize("missing", ["display", "library"])
def test_a_window_that_cannot_open_names_the_remedy(tmp_path, missing):
    unset = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    if missing == "library":
        (tmp_path / "libxcb-cursor.so.0").touch()
        environment |= {"LD_LIBRARY_PATH": str(tmp_path), "QT_QPA_PLATFORM": "xcb"}
    process = subprocess.run(
        [sys.executable, "-m", "workbench"], env=environment, capture_output=True, text=True
    )
    assert (process.returncode, process.stderr.count("\n")) == (1, 1)
    assert {"display": "no display", "library": "apt install libxcb-cursor0"}[
        missing
    ] in process.stderr


@pytest.mark.parametrize(
    ("file_name", "output_words"),
    [("pairs.csv", ("--scores", "./pairs.csv")), ("pair-verification.csv", ("--out", "."))],
)
def test_a_table_never_replaces_an_input_list(run_command, tmp_path, file_name, output_words):
    text = "2,1\ns1,1,2\ns1,1,s2,1\ns3,1,2\ns3,1,s4,1\n"
    (path := tmp_path / file_name).write_text(text)
    words = "evaluate", "--features", "wavelet", "--pairs", path, *output_words
    assert "would replace the input file" in run_command(*words, status=1)
    assert path.read_text() == text
