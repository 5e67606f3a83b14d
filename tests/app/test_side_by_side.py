from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from workbench.app.experiments.feature_space import FeatureSpaceController, ViewRequest
from workbench.app.experiments.side_by_side import (
    MAX_DISPUTED_PEOPLE,
    SideBySideController,
    describe_differences,
    find_disagreements,
    select_disputed_people,
)
from workbench.feature_space.projection import ProjectionSettings


@pytest.mark.parametrize(("kind", "expected_count"), [("plane", 2), ("tsne", 1)])
def test_a_running_view_finishes_before_the_next_unless_it_is_a_tsne(state, kind, expected_count):
    controller, shown = FeatureSpaceController(state), []
    controller.changed.connect(lambda: shown.append(controller.latest.request))
    first = ViewRequest(state.trial, (0, 1, 2), ProjectionSettings(kind), includes_regions=True)
    second = replace(first, trial=replace(state.trial))
    controller.request_view(first)
    controller.request_view(second)
    state.jobs.wait_until_idle()
    assert shown == [first, second][-expected_count:]


def test_iterative_methods_run_last_and_trials_are_reused_until_the_split_changes(state):
    controller = SideBySideController(state)
    ica, kdcv = recipes = state.recipe.changed(method="ica"), state.recipe

    def advance():
        controller.request_trials(recipes)
        state.jobs.wait_until_idle()
        return controller.get_trials()

    assert [list(advance()) for _ in range(3)] == [[], [kdcv], [ica, kdcv]]
    trials = controller.get_trials()
    assert advance() == trials
    controller.request_projections([0, 2], ProjectionSettings())
    state.jobs.wait_until_idle()
    assert controller.get_projection(trials[ica]).people.tolist() == [0, 2]
    state.set_protocol(replace(state.protocol, train_per_person=2))
    assert advance() == {}


def test_cancelled_training_does_not_restart_by_itself(state):
    controller = SideBySideController(state)
    controller.request_trials([state.recipe])
    state.cancel_jobs()
    controller.request_trials([state.recipe])
    assert controller.trial_value.is_stopped


def test_a_shared_error_is_no_disagreement():
    rows, true_labels = np.array([10, 11, 12, 13]), np.array([0, 1, 2, 3])
    trials = [
        SimpleNamespace(rows=rows, true_labels=true_labels, predicted_labels=np.array(labels))
        for labels in ([0, 2, 0, 3], [0, 2, 1, 0])
    ]
    assert find_disagreements(trials, [0, 1, 2, 3]) == {12: {0, 1, 2}, 13: {0, 3}}
    assert find_disagreements(trials, [0, 1]) == {}


def test_the_disputed_people_are_few_and_include_those_of_a_chosen_image():
    disagreements = {row: {2 * row, 2 * row + 1} for row in range(8)} | {8: {12, 14}, 9: {12, 14}}
    people = select_disputed_people(disagreements)
    assert {12, 14} <= set(people)
    assert len(people) <= MAX_DISPUTED_PEOPLE
    assert {10, 11} <= set(select_disputed_people(disagreements, 5)) - set(people)


def test_agreement_is_stated(state):
    text, *_ = describe_differences([state.trial] * 2, [0, 1, 2])
    assert text.startswith(f"These 2 recipes agree on all {len(state.trial.rows)} test images")
