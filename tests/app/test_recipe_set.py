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
    recipes.select_method("kpca-lda")
    assert state.recipe == Recipe(method="kpca-lda")
    edit_recipe(state, features="pixels")
    expected = Recipe(kernel="poly", degree=3, features="pixels")
    assert recipes.get_recipe("kdcv") == next(iter(recipes.get_recipes())) == expected
    recipes.select_method("kdcv")
    assert state.recipe == expected


def test_editing_a_pin_changes_no_other_row(state, recipes):
    recipes.pin_current_recipe()
    before = recipes.get_method_recipes()
    recipes.select_row(0)
    edit_recipe(state, features="pixels", ridge=1)
    assert recipes.get_method_recipes() == before
    assert [pin.recipe for pin in state.pins] == [Recipe(features="pixels", ridge=1)]
    recipes.remove_row(0)
    assert (state.recipe, state.pins) == (Recipe(), ())


def test_removing_a_pin_leaves_the_other_checks_and_the_selection(state, recipes):
    recipes.compare_kernels()
    assert len({recipe.parameters["kernel"] for recipe in recipes.get_recipes()}) == 4
    recipes.select_row(2)
    recipes.set_compared_keys([2])
    recipes.remove_row(0)
    assert (recipes.selected_key, list(recipes.get_recipes())) == (1, [state.recipe])


def test_rows_take_the_papers_settings_and_the_defaults_again(state, recipes):
    edit_recipe(state, features="wavelet")
    defaults = recipes.get_method_recipes()
    recipes.reset_methods(uses_papers=True)
    assert list(recipes.get_recipes()) == create_method_recipes(Recipe(features="wavelet"))
    recipes.reset_methods(uses_papers=False)
    assert recipes.get_method_recipes() == defaults
    recipes.compare_methods(METHODS)
    assert {recipe.method for recipe in recipes.get_recipes()} == set(METHODS)


def test_variation_multiplies_the_recipes_and_extends_pin_titles(recipes):
    recipes.set_variation(("preprocess", ("none", "clahe")))
    assert [recipe.preprocess for recipe in recipes.get_recipes()] == ["none", "clahe"] * 5
    recipes.pin_current_recipe()
    recipes.rename_pin(0, "Mine")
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
