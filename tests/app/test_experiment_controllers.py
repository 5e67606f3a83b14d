from dataclasses import replace

import pytest

from workbench.app.experiments.recipe_set import RecipeSet
from workbench.app.experiments.runner import (
    ExperimentRunner,
    TuningRunner,
    create_request,
    delete_runs,
    rename_run,
)
from workbench.utils.errors import WorkbenchError


def test_finished_experiments_join_the_history_under_unique_titles(state):
    runner = ExperimentRunner(state, "test")
    state.get_shared(RecipeSet).compare_selected()
    for _ in range(3):
        runner.start_run(create_request(state, "compare", 2))
        state.jobs.wait_until_idle()
    assert [run.title for run in state.runs] == ["Evaluation", "Evaluation (2)", "Evaluation (3)"]
    assert len(runner.report.data["results"][0]["accuracies"]) == 2
    with pytest.raises(WorkbenchError, match="must not be empty"):
        rename_run(state, state.runs[0].id, " ")
    runs = state.runs
    delete_runs(state, {runs[1].id})
    assert state.runs == (runs[0], runs[2])
    state.undo()
    assert sorted(state.runs, key=lambda run: run.title) == list(runs)
    state.apply_edit(state.dataset.remove_rows([0]))
    assert runner.report is None


@pytest.mark.parametrize("is_named", [False, True])
def test_a_run_refers_to_the_people_whom_its_groups_name(state, is_named):
    faces = tuple(
        replace(face, metadata={"tag": f"{name} at home" if is_named else "home"})
        for face, name in zip(state.dataset.faces, state.dataset.names, strict=True)
    )
    state.open_dataset(replace(state.dataset, faces=faces))
    state.set_protocol(replace(state.protocol, group_by="tag"))
    ExperimentRunner(state, "test").start_run(create_request(state, "compare"))
    state.jobs.wait_until_idle()
    state.apply_edit(state.dataset.remove_rows(state.dataset.get_rows("Bob")))
    (run,) = state.runs
    assert (bool(run.report), "Bob" in repr(run)) == (not is_named, False)


def test_tuning_does_not_overwrite_a_recipe_that_changed_meanwhile(state):
    controller = TuningRunner(state, "test")
    controller.start_run(controller.create_request())
    state.set_recipe(changed := state.recipe.changed(method="dcv"))
    state.jobs.wait_until_idle()
    assert controller.report.data["recipe"] is not None
    assert state.recipe == changed
    assert controller.is_stale
