"""The files of a window that wrote format 2, with faces of the sample database."""

import shutil
from pathlib import Path

import pytest

from workbench import Recipe, Recognizer
from workbench.app.workspace import PINS, RUNS, Pin
from workbench.datasets.splits import SplitProtocol
from workbench.storage import sessions
from workbench.storage.model_file import read_model

DIRECTORY = Path(__file__).parents[1] / "storage" / "format-2"


@pytest.fixture
def old_model(tmp_path, monkeypatch):
    """The recovery file refers to it by this relative path."""
    monkeypatch.chdir(tmp_path)
    return Path(shutil.copy(DIRECTORY / "team.model", tmp_path / "v2.fwm"))


def copy_state(name, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(DIRECTORY / name, path)


def test_a_model_keeps_its_view_pins_and_runs_in_format_3(create_state, old_model):
    state = create_state(old_model)
    assert not state.document.is_modified
    state.saver.save(old_model)
    state.jobs.wait_until_idle()
    assert b'"version": 3' in old_model.read_bytes()
    state = create_state(old_model)
    assert (state.protocol, state.view.page) == (SplitProtocol("first", 1), "runs")
    assert (state.get_records(PINS), state.get_person_style("Ann")) == (
        (Pin("Mine", Recipe(method="ica")),),
        0,
    )
    assert [(run.title, run.people) for run in state.get_records(RUNS)] == [("Pairs", ("Ann",))]


def test_a_run_that_has_a_former_name_loses_it_with_the_person(old_model):
    assert b'"s1"' in old_model.read_bytes()
    Recognizer.load(old_model).without("Ann").save(old_model)
    assert b'"s1"' not in old_model.read_bytes()
    assert [run.title for run in RUNS.read(read_model(old_model).workspace)] == ["Pairs"]


def test_a_model_that_the_window_saved_keeps_its_report_and_auto_features(shared, create_state):
    state = create_state(shared / "fixtures" / "v2-workspace.fwm")
    assert [run.report["title"] for run in state.get_records(RUNS)] == ["Evaluation"]
    assert (state.recipe.features, len(state.get_records(PINS))) == ("auto", 1)


def test_unsaved_edits_are_recovered(create_state, old_model):
    copy_state("recovery.state", sessions.get_recovery_directory() / "999999999-1-a.state")
    copy_state("recovery.model", sessions.get_recovery_directory() / "999999999-1-a.fwm")
    state = create_state(opens=False)
    state.opener.open_at_startup(None, reopens_last=True)
    state.jobs.wait_until_idle()
    assert (state.conflicts, state.dataset.people) == ([], {"Ann": 3, "Bob": 2, "s3": 1})
    assert [run.title for run in state.get_records(RUNS)] == ["Pairs", "Unsaved"]
    assert len(state.get_records(PINS)) == 1


@pytest.mark.parametrize("is_reopened", [True, False])
def test_the_last_document_keeps_its_pins_and_runs(create_state, model_path, is_reopened):
    copy_state("last-session.state", sessions.get_last_session_path())
    state = create_state(opens=False)
    state.opener.open_at_startup(None if is_reopened else model_path, reopens_last=True)
    state.jobs.wait_until_idle()
    assert (state.protocol == SplitProtocol("first", 3)) == is_reopened
    state.opener.write_last_session()
    state = create_state()
    assert [len(state.get_records(section)) for section in (PINS, RUNS)] == [1, 1]
