import json

from testkit.images import get_sample_image, write_people
from workbench.cli.main import run_command_line


def run_inspect(capsys, *arguments):
    status = run_command_line(None, ["inspect", *map(str, arguments)])
    return status, *capsys.readouterr()


def test_json_has_the_metadata_and_the_likely_person(capsys, tmp_path, network):
    write_people(tmp_path / "train", {"Ann": 0, "Bob": 1})
    write_people(tmp_path / "test", {"Ann": 0, "Bob": 1}, 1, lambda p, _: get_sample_image(p, 5))
    get_sample_image(1, 6).save(tmp_path / "train/Ann/wrong.png")
    result = json.loads(run_inspect(capsys, tmp_path, "--json")[1])
    assert result["metadata"] == {"partition": {"train": 9, "test": 2}}
    (flagged,) = result["flagged"]
    assert flagged["path"] == (tmp_path / "train/Ann/wrong.png").as_posix()
    assert (flagged["suggested_person"], result["health"][0]["kind"]) == ("Bob", "mislabeled")
    assert "Default split: the given train/test split." in run_inspect(capsys, tmp_path)[1]


def test_ambiguous_labels_stop_with_the_flag_that_settles_them(capsys, dataset_directory):
    files = sorted(dataset_directory.glob("*/*"))
    lines = [f"{file};a{index % 2};b{index // 2 % 2}" for index, file in enumerate(files)]
    path = dataset_directory / "list.csv"
    path.write_text("\n".join(["path;person;subject", *lines]))
    status, output, error = run_inspect(capsys, path)
    assert (bool(status), output) == (True, "")
    assert "--label-column person" in error
    assert "--label-column subject" in error
    output = run_inspect(capsys, path, "--label-column", "subject", "--no-health", "--json")[1]
    assert json.loads(output)["people"] == {"b0": 6, "b1": 6}
