"""Changes by other programs, the last session, and recovery."""

import shutil
import stat
import sys

import pytest

from workbench.app.experiments.runner import ExperimentRunner
from workbench.app.workspace import RUNS, Pin, Run
from workbench.cli.main import run_command_line
from workbench.datasets.splits import SplitProtocol
from workbench.evaluation.experiments.pair_file import parse_pairs
from workbench.evaluation.experiments.pairs import PairVerification
from workbench.recognition.recipe import Recipe
from workbench.storage import sessions
from workbench.storage.model_file import read_model


def remove_with_command(model_path, name):
    assert run_command_line(None, ["people", "remove", str(model_path), name]) == 0


def save(state, path):
    state.save(path)
    state.jobs.wait_until_idle()
    return read_model(path).dataset.people


def start(create_state, reopens_last=True):
    state = create_state(opens=False)
    state.opener.open_at_startup(None, reopens_last)
    state.jobs.wait_until_idle()
    return state


def simulate_crash(state):
    """Give the recovery files the name of a process that has ended."""
    state.jobs.wait_until_idle()
    for path in sessions.get_recovery_directory().iterdir():
        path.rename(path.with_name(f"999999999-1-a{path.suffix}"))


def test_saving_after_a_command_changed_the_file_keeps_both_edits(create_state, model_path, sample):
    state = create_state(model_path)
    state.apply_edit(state.dataset.add_faces(sample.faces[50:52], ["Di"] * 2))
    remove_with_command(model_path, "Bob")
    assert save(state, model_path) == state.dataset.people == {"Ann": 4, "Cy": 4, "Di": 2}
    while state.can_undo:
        state.undo()
    assert "Bob" not in state.dataset.people


def test_a_change_on_disk_is_adopted_once(create_state, model_path):
    state = create_state(model_path)
    remove_with_command(model_path, "Bob")
    for _ in range(2):
        state.saver.check_file()
        state.jobs.wait_until_idle()
    assert (list(state.dataset.people), state.has_unsaved_changes) == (["Ann", "Cy"], False)
    assert state.recognizer is None or "Bob" not in state.recognizer.people
    assert len(state.notices) == 1


def test_conflicting_edits_write_nothing_until_they_are_resolved(create_state, model_path, sample):
    state = create_state(model_path)
    state.apply_edit(state.dataset.add_faces([sample.faces[15], sample.faces[50]], ["Bob", "Di"]))
    remove_with_command(model_path, "Bob")
    assert list(save(state, model_path)) == ["Ann", "Cy"]
    assert state.dataset.people["Bob"] == 5
    state.conflicts.pop().resolve()
    state.jobs.wait_until_idle()
    assert list(read_model(model_path).dataset.people) == ["Ann", "Cy", "Di"]


def test_windows_that_save_one_model_at_once_all_land(create_state, model_path, sample):
    states = [create_state(model_path) for _ in range(4)]
    for index, state in enumerate(states):
        state.set_records(RUNS, [Run(f"Run {index}")], save=True)
        state.add_faces([sample.faces[100 + 10 * index]], [f"p{index}"])
    for state in states:
        state.jobs.wait_until_idle()
    contents = read_model(model_path)
    assert list(contents.dataset.people) == ["Ann", "Bob", "Cy", "p0", "p1", "p2", "p3"]
    assert len(RUNS.read(contents.workspace)) == 4


def test_a_deleted_file_makes_the_document_unsaved(create_state, model_path):
    state = create_state(model_path)
    model_path.unlink()
    state.saver.check_file()
    assert state.has_unsaved_changes
    assert list(save(state, model_path)) == ["Ann", "Bob", "Cy"]


def test_a_file_that_is_moved_edited_and_moved_back_is_merged(create_state, model_path):
    state = create_state(model_path)
    moved_path = model_path.rename(model_path.with_name("moved.fwm"))
    state.saver.check_file()
    remove_with_command(moved_path, "Bob")
    moved_path.rename(model_path)
    assert list(save(state, model_path)) == ["Ann", "Cy"]


def test_saving_never_replaces_another_kind_of_file(directory_state, dataset_directory):
    photo, calls = dataset_directory / "Ann/0.png", []
    content = photo.read_bytes()
    directory_state.save(photo, lambda: calls.append("saved"))
    directory_state.jobs.wait_until_idle()
    assert "not a model" in str(directory_state.errors.pop())
    assert (photo.read_bytes(), calls) == (content, [])


def test_faces_are_saved_even_if_the_recipe_cannot_train(no_network, directory_state, tmp_path):
    state = directory_state
    state.set_recipe(Recipe(features="deep"))
    assert len(save(state, tmp_path / "m.fwm")) == 3
    assert "could not be downloaded" in str(state.errors.pop())
    assert "without a trained model" in state.notices[0]


def test_the_last_session_reopens_with_its_split_pins_runs_and_page(create_state, directory_state):
    state = directory_state
    state.set_recipe(Recipe(method="dcv"))
    state.set_protocol(SplitProtocol("first", 3))
    state.set_pins([Pin("Mine", Recipe(method="ica"))])
    state.add_run(Run("First", {}, {}))
    state.set_page_key("runs")
    state.jobs.wait_until_idle()
    state.opener.write_last_session()
    reopened = start(create_state)
    assert (reopened.source_path, reopened.recipe) == (state.source_path, state.recipe)
    assert reopened.document.current.workspace == state.document.current.workspace
    assert start(create_state, reopens_last=False).dataset.is_sample


def test_the_last_session_of_a_model_holds_no_names(create_state, model_path):
    create_state(model_path).opener.write_last_session()
    assert "Ann" not in sessions.get_last_session_path().read_text()


@pytest.mark.parametrize("fault", ["moved", "damaged"])
def test_an_unusable_last_document_gives_the_sample_and_a_notice(create_state, model_path, fault):
    create_state(model_path).opener.write_last_session()
    model_path.unlink() if fault == "moved" else model_path.write_bytes(b"PK broken")
    state = start(create_state)
    assert state.dataset.is_sample
    assert [fault in text and model_path.name in text for text in state.notices] == [True]


def test_a_damaged_session_record_is_ignored(create_state):
    sessions.get_last_session_path().parent.mkdir(parents=True, exist_ok=True)
    sessions.get_last_session_path().write_text('{"path": [1]')
    assert start(create_state).dataset.is_sample


def test_unsaved_edits_are_recovered_from_private_files_that_a_save_deletes(
    create_state, model_path, sample
):
    state = create_state(model_path)
    edited = (
        state.dataset.remove_rows([0]).relabel_rows([5], "Cy").add_faces([sample.faces[50]], ["Di"])
    )
    state.apply_edit(edited)
    state.jobs.wait_until_idle()
    assert not sessions.find_orphaned_recovery_paths()
    simulate_crash(state)
    recovered = start(create_state)
    assert (recovered.dataset.fingerprint, recovered.model_path) == (edited.fingerprint, model_path)
    assert recovered.has_unsaved_changes
    paths = list(sessions.get_recovery_directory().iterdir())
    assert len(paths) == 2
    if sys.platform != "win32":
        assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o600}
    save(recovered, model_path)
    assert not list(sessions.get_recovery_directory().iterdir())


def test_undoing_or_opening_another_document_deletes_the_recovery_file(directory_state):
    state = directory_state
    for discard in (state.undo, lambda: state.open(state.document.source.path)):
        state.apply_edit(state.dataset.remove_rows([0]))
        state.jobs.wait_until_idle()
        assert list(sessions.get_recovery_directory().iterdir())
        discard()
        state.jobs.wait_until_idle()
        assert not list(sessions.get_recovery_directory().iterdir())


def test_a_removal_deletes_the_person_from_the_recovery_files_of_crashed_windows(
    create_state, model_path, sample
):
    state = create_state(model_path)
    state.add_run(Run("Pairs", {"pairs": "Bob 1 2"}, people=("Bob",)))
    state.apply_edit(state.dataset.add_faces([sample.faces[15], sample.faces[50]], ["Bob", "Di"]))
    state.apply_edit(state.dataset.relabel_rows(state.dataset.get_rows("Bob"), "Robert"))
    simulate_crash(state)
    remove_with_command(model_path, "Bob")
    content = b"".join(path.read_bytes() for path in sessions.get_recovery_directory().iterdir())
    assert sample.faces[50].crop.tobytes() in content
    assert sample.faces[15].crop.tobytes() not in content
    assert (b'"Bob' in content, b"Robert" in content) == (False, False)
    recovered = start(create_state)
    assert list(save(recovered, model_path)) == ["Ann", "Cy", "Di"]
    assert [(run.title, run.experiment) for run in recovered.runs] == [("Pairs", {})]


def test_added_faces_are_recovered_when_the_source_is_gone(
    create_state, directory_state, dataset_directory, sample
):
    directory_state.apply_edit(directory_state.dataset.add_faces([sample.faces[50]], ["Di"]))
    simulate_crash(directory_state)
    shutil.rmtree(dataset_directory)
    recovered = start(create_state)
    assert recovered.dataset.people == {"Di": 1}
    assert "Only the added images are left" in recovered.notices[0]


def test_a_damaged_recovery_file_gives_a_notice_and_is_kept(create_state):
    sessions.get_recovery_directory().mkdir(parents=True)
    (path := sessions.get_recovery_directory() / "999999999-1-a.state").write_text("{")
    state = start(create_state)
    assert state.dataset.is_sample
    assert "is damaged" in state.notices[0]
    assert path.exists()


def remove_in_window(state, name):
    state.apply_edit(state.dataset.remove_rows(state.dataset.get_rows(name)))
    save(state, state.model_path)


@pytest.mark.parametrize("uses_command", [False, True])
def test_a_pair_run_loses_its_list_with_a_person_whom_it_spells_differently(
    create_state, sample, tmp_path, uses_command
):
    path, dataset = tmp_path / "m.fwm", sample.select_rows(range(60))
    state = create_state(opens=False)
    state.open_dataset(dataset.relabel_rows(range(10), "Ann Lee"))
    pair_list = parse_pairs("2 1\nann_lee 1 2\nann_lee 1 s2 1\ns3 1 2\ns3 1 s4 1\n")
    experiment = PairVerification((Recipe(features="wavelet"),), pair_list)
    ExperimentRunner(state, "test").start_run(experiment, state.dataset)
    state.jobs.wait_until_idle()
    save(state, path)
    for name, has_list in (("s6", True), ("Ann Lee", False)):
        if uses_command:
            remove_with_command(path, name)
        else:
            remove_in_window(create_state(path), name)
        assert [bool(run.experiment) for run in RUNS.read(read_model(path).workspace)] == [has_list]
    assert b"ann_lee" not in path.read_bytes()


def test_a_change_on_disk_is_merged_under_any_spelling_of_the_path(create_state, model_path):
    (directory := model_path.parent / "other").mkdir()
    state = create_state(directory / ".." / model_path.name)
    remove_with_command(model_path, "Bob")
    assert list(save(state, model_path)) == ["Ann", "Cy"]
