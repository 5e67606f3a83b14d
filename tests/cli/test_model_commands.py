import csv
import json
import shutil
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from testkit.footage import PORTRAITS, create_scene, write_video
from testkit.images import create_photo, get_sample_image, write_people
from workbench import Recipe, Recognizer, load_dataset
from workbench.cli import models
from workbench.cli.main import run_command_line
from workbench.storage.model_file import read_model
from workbench.video.sources import VideoFile


@pytest.fixture
def run(capsys, tmp_path, monkeypatch, no_network):
    """A function that runs a command in `tmp_path`, and returns its output and error text."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, status=0):
        actual = run_command_line(None, list(map(str, arguments)))
        output, errors = capsys.readouterr()
        assert actual == status, errors
        return output, errors

    return run_command


@pytest.fixture
def model(run, dataset_directory, tmp_path):
    run("train", dataset_directory, "-o", "team.fwm")
    return tmp_path / "team.fwm"


def test_train_keeps_a_model_s_recipe_and_workspace(run, dataset_directory):
    recipe = Recipe(method="dcv", features="pixels")
    Recognizer(dataset_directory, recipe).save("a.fwm", {"page": "live"})
    summary = json.loads(run("train", "a.fwm", "-o", "b.fwm", "--no-mirror", "--json")[0])
    assert summary["recipe"] == recipe.changed(mirror=False).as_dict()
    assert summary["people"] == {"Ann": 4, "Bob": 4, "Cy": 4}
    assert list(Recognizer.load("b.fwm").to_contents().workspace.values()) == [{"page": "live"}]


def test_train_needs_force_to_lose_people(run, model, dataset_directory):
    shutil.rmtree(dataset_directory / "Cy")
    content = model.read_bytes()
    assert "(Cy); give --force" in run("train", dataset_directory, "-o", model, status=1)[1]
    assert model.read_bytes() == content
    run("train", dataset_directory, "-o", model, "--force")
    assert Recognizer.load(model).people == ("Ann", "Bob")


def test_train_refuses_another_kind_of_file_before_any_work(run, dataset_directory, monkeypatch):
    monkeypatch.setattr(models.options, "load_source", lambda *_, **__: pytest.fail("It loaded."))
    path = dataset_directory / "Ann" / "0.png"
    assert "is not a model" in run("train", dataset_directory, "-o", path, "--force", status=1)[1]


def test_twenty_concurrent_edits_all_land(model, tmp_path):
    Recognizer.load(model).save(model, {"page": "live"})
    people = {f"p{index}": index + 3 for index in range(20)}
    write_people(tmp_path / "new", people, 1)

    def add_person(name):
        return run_command_line(None, ["people", "add", str(model), name, f"new/{name}"])

    with ThreadPoolExecutor(20) as executor:
        assert list(executor.map(add_person, people)) == [0] * 20
    contents = read_model(model)
    assert contents.dataset.people.keys() == {"Ann", "Bob", "Cy", *people}
    assert list(contents.workspace.values()) == [{"page": "live"}]


def test_people_add_lists_what_it_skips_and_warns(run, model, shared):
    get_sample_image(1, 6).save("bob.png")
    Image.new("L", (640, 480), 200).save("wall.png")
    create_photo(get_sample_image(3), get_sample_image(4), scale=2.4).save("group.png")
    errors = run("people", "add", model, "Ann", "bob.png", "wall.png", "group.png")[1]
    assert "Skipped wall.png: no face was found." in errors
    assert "Skipped group.png: a group photo" in errors
    assert "(bob.png) added to Ann looks like Bob." in errors
    assert read_model(model).dataset.people["Ann"] == 5
    assert "No usable face" in run("people", "add", model, "Dana", "wall.png", status=1)[1]


def test_people_commands_accept_decomposed_names(run, model):
    decomposed = unicodedata.normalize("NFD", "Zoë")
    run("people", "rename", model, "Ann", decomposed)
    assert Recognizer.load(model).people == ("Bob", "Cy", "Zoë")
    run("people", "remove", model, decomposed)
    assert "Zo" not in json.dumps(read_model(model).dataset.names)
    assert "no model at missing.fwm" in run("people", "remove", "missing.fwm", "Bob", status=1)[1]


def test_a_person_added_from_a_video_is_named_in_an_annotated_copy(run, model, tmp_path):
    for seed in (0, 1):
        write_video(tmp_path / f"{seed}.mp4", [create_scene(PORTRAITS[0, 0])], 24, seed)
    run("people", "add", model, "Dana", "0.mp4")
    (entry,) = json.loads(run("identify", model, "1.mp4", "--json", "--annotate", "out")[0])
    assert [face["name"] for face in entry["faces"]] == ["Dana"]
    capture = VideoFile(tmp_path / "out" / "1-annotated.mp4").open()
    frames = [frame.image.astype(int) for frame in iter(capture.read, None)]
    capture.release()
    assert len(frames) == 24
    assert (frames[-1][..., 2] - frames[-1][..., 0] > 100).sum() > 500


def test_identify_writes_a_table_and_copies_without_touching_its_inputs(run, model, tmp_path):
    run("people", "rename", model, "Bob", "=1+1")
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
        get_sample_image(1, 0).save(f"{name}/face.png")
    Image.new("L", (640, 480), 200).save("a/face-annotated.png")
    (tmp_path / "b" / "empty.png").touch()
    errors = run("identify", model, "a", "b", "--csv", "out.csv", "--annotate", "a")[1]
    assert "empty.png: the file is empty" in errors
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as stream:
        rows = {Path(row["path"]).as_posix(): row for row in csv.DictReader(stream)}
    assert (rows["a/face.png"]["name"], rows["a/face.png"]["width"]) == ("'=1+1", "92")
    assert rows["a/face-annotated.png"]["error"] == "no face"
    assert "empty" in rows["b/empty.png"]["error"]
    with (
        Image.open("a/face-annotated.png") as original,
        Image.open("a/face-annotated-3.png") as copy,
    ):
        assert np.ptp(np.asarray(original)) == 0
        assert copy.getpixel((0, 60)) == (0, 0x72, 0xB2)
    assert "is not a csv" in run("identify", model, "b", "--csv", model, status=1)[1]


def test_cluster_sorts_group_photos_into_a_dataset(run, network, monkeypatch, tmp_path):
    monkeypatch.setenv("FACE_WORKBENCH_EMBEDDING_MODEL", str(network))
    (tmp_path / "party").mkdir()
    for index, pair in enumerate([(0, 1), (1, 2), (0, 2), (1, 0), (4,)]):
        create_photo(*(get_sample_image(p, index) for p in pair)).save(f"party/{index}.png")
    arguments = "cluster", "party", "--min-size", 2, "-o", "people"
    clusters = json.loads(run(*arguments, "--json")[0])["clusters"]
    positions = [[(item["path"][6], item["box"][0] // 300) for item in each] for each in clusters]
    assert positions == [
        [("0", 0), ("2", 0), ("3", 1)],
        [("0", 1), ("1", 0), ("3", 0)],
        [("1", 1), ("2", 1)],
    ]
    assert load_dataset("people").people == {"Person 1": 3, "Person 2": 3, "Person 3": 2}
    assert "must be a new or empty directory" in run(*arguments, status=1)[1]


def test_annotate_does_not_replace_an_input_through_a_link(run, model, tmp_path):
    (tmp_path / "out").mkdir()
    for index, name in enumerate(("face.png", "out/face-annotated.png")):
        get_sample_image(index).save(name)
    (link := tmp_path / "link.png").symlink_to("out/face-annotated.png")
    if not link.is_symlink():
        pytest.skip("Wine 8 creates no symbolic link.")
    content = link.read_bytes()
    run("identify", model, "face.png", link, "--annotate", "out")
    assert link.read_bytes() == content


def test_result_tables_among_the_images_are_not_labels(run, model, dataset_directory, monkeypatch):
    monkeypatch.chdir(dataset_directory)
    expected = run("inspect", ".", "--json", "--no-health")[0]
    run("people", "rename", model, "Ann", "Bob")
    run("identify", model, ".", "--csv", "results.csv")
    run("evaluate", ".", "--features", "pixels", "--scores", "scores.csv")
    assert run("inspect", ".", "--json", "--no-health")[0] == expected
