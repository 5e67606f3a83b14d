"""Automatic saves, changes by other programs, the last session, and recovery."""

import shutil
import stat
import sys

import pytest

from workbench.app.document import saving
from workbench.app.experiments.runner import ExperimentRunner
from workbench.app.workspace import PINS, RUNS, Pin, Run
from workbench.cli.main import run_command_line
from workbench.datasets.splits import SplitProtocol
from workbench.evaluation.experiments.pair_file import parse_pairs
from workbench.evaluation.experiments.request import Request
from workbench.recognition.recipe import Recipe
from workbench.storage import sessions, transaction
from workbench.storage.model_file import read_model
from workbench.utils.directories import get_data_directory


def remove_with_command(model_path, name):
    assert run_command_line(None, ["people", "remove", str(model_path), name]) == 0


def save(state, path):
    state.saver.save(path)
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
    while state.document.undo_steps:
        state.undo()
    assert "Bob" not in state.dataset.people


def test_a_change_on_disk_is_adopted_once(create_state, model_path):
    state = create_state(model_path)
    remove_with_command(model_path, "Bob")
    for _ in range(2):
        state.saver.check_file()
        state.jobs.wait_until_idle()
    assert (list(state.dataset.people), state.document.is_modified) == (["Ann", "Cy"], False)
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
    assert state.document.is_modified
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
    directory_state.saver.save(photo, lambda: calls.append("saved"))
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
    state.set_records(PINS, [Pin("Mine", Recipe(method="ica"))])
    state.add_run(Run("First", {}, {}))
    state.update_view(page="runs")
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
    assert recovered.document.is_modified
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
    experiment = Request("pairs", [Recipe(features="wavelet")], pair_list=pair_list)
    ExperimentRunner(state, "test").start_run(experiment)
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


def test_naming_a_face_writes_no_pending_edit_and_undo_takes_it_out(
    create_state, model_path, sample
):
    state, original = create_state(model_path), read_model(model_path)
    state.apply_edit(state.dataset.remove_rows(state.dataset.get_rows("Bob")))
    state.set_recipe(state.recipe.changed(method="dcv"))
    state.add_faces([sample.faces[15]], ["Bob"])
    state.jobs.wait_until_idle()
    stored = read_model(model_path)
    assert (stored.dataset.people["Bob"], stored.recipe) == (5, original.recipe)
    for _ in range(2):
        state.undo()
    state.jobs.wait_until_idle()
    stored = read_model(model_path)
    assert (stored.dataset.fingerprint, stored.recipe) == (
        original.dataset.fingerprint,
        original.recipe,
    )


def test_undoing_a_correction_does_not_write_the_pending_name(create_state, model_path):
    state, fingerprint = create_state(model_path), read_model(model_path).dataset.fingerprint
    state.apply_edit(state.dataset.relabel_rows([0], "Bob"))
    state.apply_edit(state.dataset.relabel_rows([0], "Cy"), save=True)
    state.jobs.wait_until_idle()
    assert read_model(model_path).dataset.names[0] == "Cy"
    state.undo()
    state.jobs.wait_until_idle()
    assert (state.dataset.names[0], read_model(model_path).dataset.fingerprint) == (
        "Bob",
        fingerprint,
    )


def find_models(directory):
    return [path.name for path in directory.rglob("*.fwm") if path.parent.name != "recovery"]


def test_a_group_moves_with_save_as_and_undo_leaves_no_file(create_state, sample, tmp_path):
    state = create_state()
    state.add_faces([sample.faces[0]], ["Ann"], alignment=sample.alignment)
    assert save(state, tmp_path / "mine.fwm") == {"Ann": 1}
    assert find_models(get_data_directory()) == []
    state.undo()
    state.jobs.wait_until_idle()
    assert (find_models(tmp_path), state.dataset.is_sample, state.model_path) == ([], True, None)


def test_a_face_joins_the_sample_without_a_file_and_undo_takes_it_out_of_a_saved_copy(
    no_network, create_state, sample, tmp_path
):
    state = create_state()
    state.set_recipe(Recipe(method="dcv", features="wavelet", mirror=False))
    state.add_faces([sample.faces[0].mirror()], ["Me"])
    state.jobs.wait_until_idle()
    assert (len(state.dataset.people), state.document.is_sample) == (41, True)
    assert find_models(get_data_directory()) == []
    assert len(save(state, tmp_path / "mine.fwm")) == 41
    state.undo()
    state.jobs.wait_until_idle()
    assert "Me" not in read_model(tmp_path / "mine.fwm").dataset.people


def test_a_face_named_in_a_directory_makes_a_model_that_undo_deletes(directory_state, sample):
    state, directory = directory_state, directory_state.source_path
    state.add_run(Run("First"))
    state.apply_edit(state.dataset.remove_rows(state.dataset.get_rows("Bob")))
    for move_forward in (lambda: state.add_faces([sample.faces[50]], ["Di"]), state.redo):
        move_forward()
        state.jobs.wait_until_idle()
        assert list(read_model(state.model_path).dataset.people) == ["Ann", "Bob", "Cy", "Di"]
        state.undo()
        state.jobs.wait_until_idle()
        assert (find_models(get_data_directory()), state.model_path) == ([], None)
    state.undo()
    assert (state.source_path, len(state.runs), state.document.is_modified) == (directory, 1, False)


def test_recovery_keeps_what_was_saved_since_the_crash(create_state, model_path):
    state, other = create_state(model_path), create_state(model_path)
    state.apply_edit(state.dataset.remove_rows([0]))
    simulate_crash(state)
    other.set_recipe(other.recipe.changed(false_accept=0.05))
    other.add_run(Run("Later"))
    save(other, model_path)
    assert save(start(create_state), model_path)["Ann"] == 3
    stored = read_model(model_path)
    assert (stored.recipe["false_accept"], len(RUNS.read(stored.workspace))) == (0.05, 1)


@pytest.mark.parametrize("cancels_training", [True, False])
def test_cancel_skips_training_or_else_stops_the_write(
    create_state, model_path, monkeypatch, cancels_training
):
    state, content = create_state(model_path), model_path.read_bytes()
    state.apply_edit(state.dataset.remove_rows([0]))
    state.jobs.wait_until_idle()
    module, name = (saving, "train_contents") if cancels_training else (transaction, "write_model")
    function = getattr(module, name)

    def cancel_and_call(*arguments, **keywords):
        state.jobs.interrupt_writes()
        return function(*arguments, **keywords)

    monkeypatch.setattr(module, name, cancel_and_call)
    assert save(state, model_path)["Ann"] == (3 if cancels_training else 4)
    assert state.document.is_modified != cancels_training
    if not cancels_training:
        assert "cancelled" in str(state.errors.pop())
        assert model_path.read_bytes() == content


def test_a_failed_save_as_leaves_the_document_with_its_file(create_state, model_path, sample):
    state = create_state(model_path)
    state.apply_edit(state.dataset.remove_rows([0]))
    state.saver.save(model_path.parent / "absent" / "m.fwm")
    state.add_faces([sample.faces[50]], ["Di"])
    state.jobs.wait_until_idle()
    assert "does not exist" in str(state.errors.pop())
    assert (state.model_path, state.document.is_modified) == (model_path, True)
    assert save(state, model_path) == {"Ann": 3, "Bob": 4, "Cy": 4, "Di": 1}


def test_a_label_pattern_is_not_kept_after_a_removal(create_state, dataset_directory, tmp_path):
    path = tmp_path / "m.fwm"
    arguments = ["train", str(dataset_directory), "-o", str(path)]
    assert run_command_line(None, [*arguments, "--label-pattern", "(Ann|Bob|Cy)/"]) == 0
    create_state(path).opener.write_last_session()
    remove_with_command(path, "Bob")
    assert b"Bob|" not in path.read_bytes() + sessions.get_last_session_path().read_bytes()


def test_a_session_can_have_a_path_that_is_not_utf_8(tmp_path):
    sessions.write_session(tmp_path / "a.state", sessions.Session(source := tmp_path / "\udcff"))
    assert sessions.read_session(tmp_path / "a.state").path == source
