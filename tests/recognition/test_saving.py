"""`Recognizer.save` and `train` over a file that holds the work of another writer."""

import pickle

import pytest

from testkit.images import get_sample_image
from workbench import Recipe, Recognizer, WorkbenchError, load_dataset
from workbench.cli.main import run_command_line
from workbench.storage.model_file import read_model

RECIPE = Recipe(method="dcv", features="wavelet")


@pytest.fixture
def path(dataset_directory, tmp_path, no_network):
    Recognizer(dataset_directory, RECIPE).save(tmp_path / "team.fwm")
    return tmp_path / "team.fwm"


def run(*arguments):
    return run_command_line(None, list(map(str, arguments)))


@pytest.mark.parametrize(
    "load", [Recognizer.load, Recognizer, lambda path: Recognizer(load_dataset(path), RECIPE)]
)
def test_saving_does_not_restore_a_person_whom_a_command_removed(path, load):
    recognizer = load(path).renamed("Bob", "Robert")
    assert run("people", "remove", path, "Ann") == 0
    recognizer.save(path)
    assert Recognizer.load(path).people == ("Cy", "Robert")


def test_conflicting_edits_are_refused_without_force(path):
    recognizer = Recognizer.load(path).renamed("Ann", "Anna")
    assert run("people", "rename", path, "Ann", "Anne") == 0
    with pytest.raises(WorkbenchError, match="Anne in the file, but is Anna here"):
        recognizer.save(path)
    recognizer.save(path, force=True)
    assert "Anna" in Recognizer.load(path).people


def test_training_again_replaces_added_images_only_with_force(path, dataset_directory, tmp_path):
    (dataset_directory / "Cy" / "0.png").unlink()
    assert run("train", dataset_directory, "-o", path) == 0
    get_sample_image(0, 9).save(tmp_path / "new.png")
    assert run("people", "add", path, "Ann", tmp_path / "new.png") == 0
    assert run("train", dataset_directory, "-o", path) == 1
    with pytest.raises(WorkbenchError, match=r"1 image that would be lost \(Ann\)"):
        Recognizer(dataset_directory, RECIPE).save(path)
    assert read_model(path).dataset.people["Ann"] == 5
    assert run("train", dataset_directory, "-o", path, "--force") == 0
    assert read_model(path).dataset.people["Ann"] == 4


def test_removing_a_person_with_a_number_as_name_keeps_the_runs(path):
    runs = [{"title": "4 of 4", "report": {"rows": [["4"]]}}]
    Recognizer.load(path).renamed("Ann", "4").save(path, {"runs": runs})
    assert run("people", "remove", path, "4") == 0
    assert [value["report"] for value in read_model(path).workspace.values()] == [runs[0]["report"]]


def test_a_pickle_holds_nothing_of_a_removed_person(path):
    assert b"Zebulon" not in pickle.dumps(
        Recognizer(load_dataset(path).relabel_rows(range(4), "Zebulon"), RECIPE).without("Zebulon")
    )
