import subprocess
import sys

import pytest

from testkit.images import create_photo, get_sample_image, write_people
from workbench.app.document.document import get_group_path
from workbench.app.workspace import PINS, Pin, Run
from workbench.datasets.splits import SplitProtocol
from workbench.recognition.recipe import Recipe
from workbench.recognition.recognizer import Recognizer
from workbench.storage.model_file import read_model
from workbench.utils.errors import WorkbenchError


def get_styles(state):
    return dict(zip(state.dataset.people, state.person_styles.tolist(), strict=True))


def test_the_application_layer_loads_neither_qt_nor_the_heavy_libraries():
    code = "import sys, workbench.app.state; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"PySide6", "cv2", "sklearn", "scipy", "matplotlib", "pydantic"} & set(modules)


def test_opening_trains_and_a_failed_open_changes_nothing(directory_state, tmp_path):
    state, trial = directory_state, directory_state.trial
    assert (trial.accuracy, len(trial.rows)) == (100, 6)
    state.open(tmp_path / "absent")
    state.jobs.wait_until_idle()
    assert "absent" in str(state.errors.pop())
    assert state.trial is trial


def test_edits_undo_and_redo_and_the_saved_version_counts_as_unmodified(directory_state):
    state, original = directory_state, directory_state.dataset
    state.apply_edit(original.remove_rows([0]), "Remove")
    assert (state.document.is_modified, state.source_path, state.trial) == (True, None, None)
    with pytest.raises(WorkbenchError, match="unsaved edits"):
        state.get_command_source()
    state.undo()
    assert (state.dataset, state.document.is_modified, state.document.undo_steps) == (
        original,
        False,
        [],
    )
    state.redo()
    state.jobs.wait_until_idle()
    assert state.trial.dataset is state.dataset
    assert len(state.dataset) == 11


def test_an_undo_step_without_an_edit_keeps_the_trial(directory_state):
    state, trial, calls = directory_state, directory_state.trial, []
    state.push_undo_step("Reject", lambda: calls.append("undo"), lambda: calls.append("redo"))
    state.undo()
    state.redo()
    assert (calls, state.trial) == (["undo", "redo"], trial)


def test_styles_survive_additions_removals_renames_and_saving(
    create_state, directory_state, sample, tmp_path
):
    state, renames = directory_state, []
    state.people_renamed.connect(renames.append)
    state.set_visible_people(["Ann", "Bob"])
    state.apply_edit(state.dataset.add_faces(sample.faces[50:52], ["Abe"] * 2))
    state.apply_edit(state.dataset.remove_rows(state.dataset.get_rows("Ann")))
    state.apply_edit(state.dataset.relabel_rows(state.dataset.get_rows("Cy"), "Al"))
    assert get_styles(state) == {"Abe": 3, "Al": 2, "Bob": 1}
    assert (renames, state.hidden_people) == ([{"Cy": "Al"}], {"Al"})
    state.saver.save(tmp_path / "m.fwm")
    state.jobs.wait_until_idle()
    assert get_styles(create_state(tmp_path / "m.fwm")) == get_styles(state)


def test_a_removed_person_is_not_named_while_the_recognizer_retrains(directory_state):
    state = directory_state
    state.request_recognizer()
    state.jobs.wait_until_idle()
    state.apply_edit(state.dataset.remove_rows([0]))
    assert state.recognizer and not state.current_recognizer
    state.apply_edit(state.dataset.remove_rows(state.dataset.get_rows("Bob")))
    assert state.recognizer is None


def test_the_false_accept_rate_moves_the_threshold_without_training(directory_state):
    state, trial = directory_state, directory_state.trial
    state.request_recognizer()
    state.jobs.wait_until_idle()
    threshold = state.recognizer.threshold
    state.set_recipe(state.recipe.changed(false_accept=0.2))
    assert state.jobs.is_idle
    assert state.current_recognizer.threshold < threshold
    assert (state.trial, state.is_trial_stale) == (trial, False)


def test_a_trial_from_other_settings_is_stale(directory_state):
    state = directory_state
    state.set_recipe(state.recipe.changed(method="dcv"))
    state.cancel_jobs()
    assert (state.trial.recipe.method, state.is_trial_stale) == ("kdcv", True)


def test_a_given_split_is_the_default(create_state, tmp_path):
    people = {"Ann": 0, "Bob": 1}
    write_people(tmp_path / "d/train", people, 3)
    write_people(tmp_path / "d/test", people, 1, lambda person, _: get_sample_image(person, 9))
    state = create_state(tmp_path / "d")
    assert {state.dataset.faces[row].metadata["partition"] for row in state.trial.rows} == {"test"}
    assert "given" in state.training_result.split_text


def test_the_training_count_shrinks_with_the_dataset(directory_state):
    state = directory_state
    state.set_protocol(SplitProtocol("first", train_per_person=3))
    state.apply_edit(state.dataset.select_rows([0, 1, 4, 5]))
    state.jobs.wait_until_idle()
    assert state.trial.rows.tolist() == [1, 3]


def test_single_images_all_train(create_state, tmp_path):
    state = create_state(write_people(tmp_path / "singles", {"Ann": 0, "Bob": 1}, 1))
    assert (len(state.trial.model.rows), len(state.trial.rows)) == (2, 0)


def test_auto_features_resolve_to_fused_for_photos(network, create_state, tmp_path):
    def create_image(person, index):
        return create_photo(get_sample_image(person, index))

    state = create_state(write_people(tmp_path / "photos", {"Ann": 0, "Bob": 1}, 2, create_image))
    assert (state.recipe.features, state.resolved_recipe.features) == ("auto", "fused")
    assert not state.training_result.fallback_notice


def test_opening_a_model_trains_no_recognizer(create_state, model_path):
    assert list(create_state(model_path).current_recognizer.people) == ["Ann", "Bob", "Cy"]


def test_the_split_pins_and_runs_are_saved_in_the_model(create_state, directory_state, tmp_path):
    state = directory_state
    state.set_protocol(SplitProtocol("first", 1))
    state.set_records(PINS, [Pin("Mine", Recipe(method="dcv"))])
    state.add_run(Run("First", {"kind": "x"}, {"title": "T"}))
    state.saver.save(tmp_path / "m.fwm")
    state.jobs.wait_until_idle()
    assert not state.document.is_modified
    reopened = create_state(tmp_path / "m.fwm")
    assert (reopened.protocol, reopened.pins) == (state.protocol, state.pins)
    assert [(run.id, run.report) for run in reopened.runs] == [(state.runs[0].id, {"title": "T"})]
    assert str(tmp_path).encode() not in (tmp_path / "m.fwm").read_bytes()
    reopened.set_records(PINS, [])
    assert reopened.document.is_modified


def test_the_first_faces_start_a_group_file_and_undo_deletes_it(create_state, sample):
    state = create_state()
    state.add_faces(sample.faces[:3], ["Ann"] * 3, alignment=sample.alignment)
    state.add_faces(sample.faces[10:12], ["Bob"] * 2)
    state.jobs.wait_until_idle()
    path = get_group_path()
    assert (state.model_path, state.document.is_modified) == (path, False)
    assert Recognizer.load(path).people == state.current_recognizer.people == ("Ann", "Bob")
    assert get_styles(state) == {"Ann": 0, "Bob": 1}
    state.undo()
    state.jobs.wait_until_idle()
    assert read_model(path).dataset.people == {"Ann": 3}
    state.undo()
    state.jobs.wait_until_idle()
    assert (state.dataset.is_sample, state.model_path, path.exists()) == (True, None, False)
    state.redo()
    state.jobs.wait_until_idle()
    assert read_model(path).dataset.people == {"Ann": 3}


def test_faces_join_an_existing_default_group_and_undo_spares_its_people(create_state, sample):
    for person, name in enumerate(["Ann", "Bob"]):
        state = create_state(opens=False)
        state.add_faces(sample.faces[10 * person :][:2], [name] * 2, alignment=sample.alignment)
        state.jobs.wait_until_idle()
    assert (
        state.dataset.people == read_model(state.model_path).dataset.people == {"Ann": 2, "Bob": 2}
    )
    state.undo()
    state.jobs.wait_until_idle()
    assert read_model(get_group_path()).dataset.people == {"Ann": 2}


def test_undoing_before_the_group_is_written_never_deletes_an_existing_group(create_state, sample):
    for name in ["Ann", "Bob"]:
        state = create_state(opens=name == "Bob")
        state.add_faces(sample.faces[:2], [name] * 2, alignment=sample.alignment)
        if name == "Bob":
            state.undo()
        state.jobs.wait_until_idle()
    assert read_model(get_group_path()).dataset.people == state.dataset.people == {"Ann": 2}


def test_faces_added_to_a_directory_are_saved_beside_no_other_group(
    create_state, dataset_directory, sample
):
    paths = []
    for _ in range(2):
        state = create_state(dataset_directory)
        state.add_faces(sample.faces[50:52], ["Di"] * 2)
        state.jobs.wait_until_idle()
        paths.append(state.model_path)
    assert [path.name for path in paths] == ["faces.fwm", "faces 2.fwm"]
    assert list(read_model(paths[0]).dataset.people) == ["Ann", "Bob", "Cy", "Di"]
