import pytest

from workbench.app.state import AppState
from workbench.recognition.recognizer import Recognizer


@pytest.fixture
def create_state(empty_profile):
    """A function that returns a state with `path` open. Its messages collect in lists."""
    states = []

    def create(path=None, opens=True):
        state = AppState()
        states.append(state)
        state.errors, state.notices, state.conflicts = [], [], []
        state.error_posted.connect(state.errors.append)
        state.notice_posted.connect(lambda notice: state.notices.append(notice.text))
        state.saver.conflict_found.connect(state.conflicts.append)
        if opens:
            state.open(path)
            state.jobs.wait_until_idle()
        return state

    yield create
    for state in states:
        state.jobs.wait_until_idle()
        assert not state.errors


@pytest.fixture
def directory_state(create_state, dataset_directory):
    return create_state(dataset_directory)


@pytest.fixture
def model_path(dataset_directory, tmp_path):
    """A model of Ann, Bob and Cy."""
    Recognizer(dataset_directory).save(tmp_path / "team.fwm")
    return tmp_path / "team.fwm"


@pytest.fixture
def state(dataset_directory):
    state, errors = AppState(), []
    state.error_posted.connect(errors.append)
    state.open(dataset_directory)
    state.jobs.wait_until_idle()
    yield state
    assert state.jobs.shut_down(30)
    assert not errors
