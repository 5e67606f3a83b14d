from dataclasses import replace

import pytest

from workbench.app.experiments.feature_space import FeatureSpaceController, ViewRequest
from workbench.app.experiments.plan import ExperimentPlan
from workbench.app.experiments.runner import ExperimentRunner, delete_runs, rename_run
from workbench.app.experiments.side_by_side import PanelSettings, SideBySideController
from workbench.app.experiments.tuning import TuningController
from workbench.app.state import AppState
from workbench.feature_space.projection import ProjectionSettings
from workbench.utils.errors import WorkbenchError


@pytest.fixture
def state(dataset_directory):
    state, errors = AppState(), []
    state.error_posted.connect(errors.append)
    state.open(dataset_directory)
    state.jobs.wait_until_idle()
    yield state
    assert state.jobs.shut_down(30)
    assert not errors


def test_finished_experiments_join_the_history_under_unique_titles(state):
    plan, runner = state.get_shared(ExperimentPlan), ExperimentRunner(state, "test")
    plan.recipe_set.compare_selected()
    plan.set_repeats(2)
    for _ in range(3):
        runner.start_run(plan.create_comparison("rank", False), state.dataset)
        state.jobs.wait_until_idle()
    assert [run.title for run in state.runs] == ["Evaluation", "Evaluation (2)", "Evaluation (3)"]
    assert len(runner.report.data["results"][0]["accuracies"]) == 2
    with pytest.raises(WorkbenchError, match="must not be empty"):
        rename_run(state, state.runs[0].id, " ")
    runs = state.runs
    delete_runs(state, {runs[1].id})
    assert state.runs == (runs[0], runs[2])
    state.undo()
    assert state.runs == runs
    state.apply_edit(state.dataset.remove_rows([0]))
    assert runner.report is None


def test_view_job_is_not_restarted_for_each_new_trial(state):
    controller, first_trial = FeatureSpaceController(state), state.trial
    request = ViewRequest(first_trial, (0, 1, 2), includes_regions=True)
    next_request = replace(request, trial=replace(first_trial))
    controller.request_view(request)
    controller.request_view(next_request)
    state.jobs.wait_until_idle()
    assert controller.view.request == request
    controller.request_view(next_request)
    state.jobs.wait_until_idle()
    assert controller.view.request == next_request


def test_cancelled_view_is_reported_and_runs_again_only_on_retry(state):
    controller, changes = FeatureSpaceController(state), []
    controller.changed.connect(lambda: changes.append(controller.is_interrupted))
    request = ViewRequest(state.trial, (0, 1, 2), ProjectionSettings("tsne"))
    controller.request_view(request)
    state.cancel_jobs()
    controller.request_view(request)
    assert not controller.is_computing
    controller.allow_retry()
    controller.request_view(request)
    state.jobs.wait_until_idle()
    assert (changes, controller.view.request) == ([True, False], request)


def test_side_by_side_reuses_trials_until_the_split_changes(state):
    controller = SideBySideController(state)
    recipes = state.recipe.changed(method="ica"), state.recipe
    settings = PanelSettings(state.dataset, state.protocol, 0, (0, 1, 2), ProjectionSettings())

    def compute_trials(**changes):
        controller.request_panels(recipes, replace(settings, **changes))
        state.jobs.wait_until_idle()
        return controller.get_trials()

    trials = compute_trials()
    assert list(controller.results) == [recipes[1], recipes[0]]  # The iterative method runs last.
    assert compute_trials(people=(0, 2)) == trials
    assert controller.results[recipes[0]].projection.people.tolist() == [0, 2]
    assert (
        compute_trials(protocol=replace(state.protocol, seed=1))[recipes[1]]
        is not trials[recipes[1]]
    )


def test_tuning_does_not_overwrite_a_recipe_that_changed_meanwhile(state):
    controller = TuningController(state)
    controller.start_search()
    state.set_recipe(changed := state.recipe.changed(method="dcv"))
    state.jobs.wait_until_idle()
    assert controller.result.selected_recipe is not None
    assert state.recipe == changed
    assert controller.is_stale
