"""Deriving the recipes of an experiment from a base recipe and overriding settings."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from workbench.datasets.dataset import Dataset
from workbench.methods.parameters import KERNELS
from workbench.methods.registry import METHODS, PAPER_METHODS
from workbench.recognition.equivalence import create_paper_recipe
from workbench.recognition.recipe import GENERAL_SETTINGS, SETTINGS, Recipe
from workbench.recognition.resolution import get_fallback_notice
from workbench.utils.errors import WorkbenchError

PAPER_VARIANT = "papers"


def create_method_recipes(recipe: Recipe) -> list[Recipe]:
    """Return the five methods as their papers define them, on the features of `recipe`."""
    return [create_paper_recipe(recipe, method) for method in PAPER_METHODS]


def create_kernel_recipes(recipe: Recipe) -> list[Recipe]:
    """Return `recipe` with each kernel; a method without one is replaced by a kernel method."""
    if not recipe.kernel:
        method = next(name for name, spec in METHODS.items() if "kernel" in spec.parameters)
        recipe = recipe.changed(method=method)
    return [
        recipe if kernel == recipe.kernel else recipe.changed(kernel=kernel, gamma=None)
        for kernel in KERNELS
    ]


def get_recipe_notices(
    recipes: Sequence[Recipe], dataset: Dataset, setting_names: Iterable[str]
) -> list[str]:
    """Return which given settings no recipe uses, and why "auto" features fell back to Gabor."""
    subject = recipes[0].describe() if len(recipes) == 1 else "This set of recipes"
    return [
        f"{subject} has no use for --{name.replace('_', '-')}."
        for name in setting_names
        if not any(recipe.uses_setting(name) for recipe in recipes)
    ] + list(filter(None, {get_fallback_notice(recipe, dataset) for recipe in recipes}))


def apply_settings(recipe: Recipe, settings: Mapping[str, Any]) -> Recipe:
    """Apply the `settings` that the resulting method has, so that one script can try each."""
    recipe = recipe.changed(**{n: value for n, value in settings.items() if n in GENERAL_SETTINGS})
    return recipe.changed(**{n: value for n, value in settings.items() if n in recipe.parameters})


def parse_variant(text: str, base: Recipe, shared_settings: Mapping[str, Any]) -> Recipe:
    """Return the recipe for "dcv", "method=kdcv,kernel=poly" or "FILE.json"."""
    if text.lower().endswith(".json"):
        return Recipe.load(text)
    pairs = [[part.strip() for part in pair.rpartition("=")] for pair in text.split(",")]
    texts = {name.replace("-", "_") or "method": value for name, _, value in pairs}
    method = {"method": texts["method"]} if "method" in texts else {}
    recipe = apply_settings(base, {**shared_settings, **method})
    declarations = SETTINGS | recipe.declarations
    if unknown := texts.keys() - declarations.keys():
        raise WorkbenchError(
            f"There is no setting {min(unknown)}; a variant has the form method=dcv,ridge=1, and "
            f"{recipe.title} has {', '.join(recipe.declarations)}."
        )
    return recipe.changed(**{n: declarations[n].parse_value(value) for n, value in texts.items()})


def create_default_variants(base: Recipe, shared_settings: Mapping[str, Any]) -> list[Recipe]:
    """Return the five methods, with `shared_settings` overriding their papers' settings."""
    overrides = {name: value for name, value in shared_settings.items() if name != "method"}
    recipes = create_method_recipes(apply_settings(base, shared_settings))
    return [apply_settings(recipe, overrides) for recipe in recipes]


def parse_variants(text: str, base: Recipe, shared_settings: Mapping[str, Any]) -> list[Recipe]:
    """Return the recipe of a variant, or the five methods for `PAPER_VARIANT`."""
    if text == PAPER_VARIANT and text not in METHODS:
        return create_default_variants(base, shared_settings)
    return [parse_variant(text, base, shared_settings)]
