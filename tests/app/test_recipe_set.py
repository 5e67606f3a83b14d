import pytest

from workbench.app.experiments.recipe_set import MAX_PINS, RecipeSet
from workbench.app.state import AppState
from workbench.evaluation.recipe_sets import create_method_recipes
from workbench.methods.registry import METHODS
from workbench.recognition.recipe import Recipe
from workbench.utils.errors import WorkbenchError


@pytest.fixture
def state():
    return AppState()


@pytest.fixture
def recipes(state):
    return state.get_shared(RecipeSet)


def edit_recipe(state, **settings):
    state.set_recipe(state.recipe.changed(**settings))


def test_methods_keep_their_own_parameters_and_share_their_features(state, recipes):
    edit_recipe(state, kernel="poly", degree=3)
    recipes.select_row("kpca-lda")
    assert state.recipe == Recipe(method="kpca-lda")
    edit_recipe(state, features="pixels")
    expected = Recipe(kernel="poly", degree=3, features="pixels")
    assert recipes.get_recipe("kdcv") == next(iter(recipes.get_recipes())) == expected
    recipes.select_row("kdcv")
    assert state.recipe == expected


def test_editing_a_pin_changes_no_other_row(state, recipes):
    recipes.pin_current_recipe()
    before = recipes.get_method_recipes()
    recipes.select_row(state.pins[0].id)
    edit_recipe(state, features="pixels", ridge=1)
    assert recipes.get_method_recipes() == before
    assert [pin.recipe for pin in state.pins] == [Recipe(features="pixels", ridge=1)]
    recipes.remove_row(state.pins[0].id)
    assert (state.recipe, state.pins) == (Recipe(), ())


def test_removing_a_pin_leaves_the_other_checks_and_the_selection(state, recipes):
    recipes.compare_kernels()
    assert len({recipe.parameters["kernel"] for recipe in recipes.get_recipes()}) == 4
    recipes.select_row(key := state.pins[2].id)
    recipes.compare_selected()
    recipes.remove_row(state.pins[0].id)
    assert (recipes.selected_key, list(recipes.get_recipes())) == (key, [state.recipe])


def test_rows_take_the_papers_settings_and_the_defaults_again(state, recipes):
    edit_recipe(state, features="wavelet")
    defaults = recipes.get_method_recipes()
    recipes.reset_methods(uses_papers=True)
    assert list(recipes.get_recipes()) == create_method_recipes(Recipe(features="wavelet"))
    recipes.reset_methods(uses_papers=False)
    assert recipes.get_method_recipes() == defaults
    recipes.compare_methods(METHODS)
    assert {recipe.method for recipe in recipes.get_recipes()} == set(METHODS)


def test_variation_multiplies_the_recipes_and_extends_pin_titles(state, recipes):
    recipes.set_variation(("preprocess", ("none", "clahe")))
    assert [recipe.preprocess for recipe in recipes.get_recipes()] == ["none", "clahe"] * 5
    recipes.pin_current_recipe()
    recipes.rename_pin(state.pins[0].id, "Mine")
    titles = list(recipes.get_recipes().values())
    assert titles[:2] == ["Mine, preprocess none", "Mine, preprocess clahe"]


def test_pins_follow_the_seed_and_are_never_dropped_silently(state, recipes):
    for index in range(MAX_PINS + 1):
        edit_recipe(state, gamma_scale=index + 1, seed=index)
        if index < MAX_PINS:
            recipes.pin_current_recipe()
    with pytest.raises(WorkbenchError, match="remove a pin"):
        recipes.pin_current_recipe()
    assert [recipe.seed for recipe in recipes.get_recipes()] == [MAX_PINS] * (MAX_PINS + 5)


def test_the_rows_and_the_selected_pin_are_saved_with_the_model(
    state, recipes, dataset_directory, tmp_path
):
    state.open(dataset_directory)
    state.jobs.wait_until_idle()
    recipes.select_row("dcv")
    edit_recipe(state, ridge=0.5)
    recipes.pin_current_recipe()
    recipes.select_row(state.pins[0].id)
    edit_recipe(state, features="wavelet")
    state.saver.save(tmp_path / "team.fwm")
    state.jobs.wait_until_idle()
    reopened = AppState()
    reopened_recipes = reopened.get_shared(RecipeSet)
    reopened.open(tmp_path / "team.fwm")
    reopened.jobs.wait_until_idle()
    assert reopened_recipes.get_rows() == recipes.get_rows()
    assert reopened_recipes.get_recipe("dcv") == Recipe(method="dcv", ridge=0.5)
    assert reopened_recipes.selected_key == state.pins[0].id
    assert not reopened.document.is_modified
