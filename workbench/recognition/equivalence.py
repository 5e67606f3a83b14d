"""The papers' definitions of the methods, and recipes that are mathematically the same."""

from collections.abc import Sequence
from typing import Any

from workbench.features.registry import FEATURE_SETS
from workbench.methods.registry import METHODS
from workbench.recognition.recipe import Recipe
from workbench.recognition.training.fit import resolve_decision
from workbench.utils.arrays import Array

_INPUT_SETTINGS = ("features", "preprocess", "image_size", "normalize", "mirror", "finder")


def create_paper_recipe(recipe: Recipe, method: str) -> Recipe:
    """Return `method` as its paper defines it, on the features of `recipe`."""
    changed = recipe.changed(method=method)
    spec = METHODS[method]
    defaults = {name: parameter.default for name, parameter in spec.parameters.items()}
    return changed.changed(**defaults | dict(spec.paper_settings), mirror=False)


def get_effective_settings(recipe: Recipe) -> dict[str, Any]:
    """Return the settings that can change the method's scores, in a canonical form."""
    spec = METHODS[recipe.method]
    settings = {name: getattr(recipe, name) for name in _INPUT_SETTINGS}
    if (feature_set := FEATURE_SETS.get(recipe.features)) and not feature_set.uses_preprocessing:
        del settings["preprocess"], settings["image_size"], settings["mirror"]
    if spec.is_iterative or spec.is_plugin:
        settings["seed"] = recipe.seed
    settings |= spec.fixed_settings
    settings |= {name: v for name, v in recipe.parameters.items() if recipe.uses_setting(name)}
    if spec.is_plugin:
        return settings
    if "decision" in settings:
        settings["decision"] = resolve_decision(recipe)
    if settings.get("gamma"):
        settings["gamma"] *= settings.pop("gamma_scale")
    return settings


def explain_equivalence(
    first: Recipe, second: Recipe, class_sizes: Sequence[int] | Array | None = None
) -> str | None:
    """Return a sentence on why two recipes give the same predictions, or None if they need not.

    Parameters
    ----------
    first, second : Recipe
    class_sizes : sequence of int, optional
        The number of training images of each person; by default assumed equal.
    """
    settings, other_settings = get_effective_settings(first), get_effective_settings(second)
    methods = {first.method, second.method}
    if settings == other_settings and len(methods) == 1:
        return (
            f"The two {first.title} recipes are mathematically the same: they differ in no "
            "setting that affects the scores."
        )
    specs = [METHODS[first.method], METHODS[second.method]]
    if not all(spec.uses_sample_kernel for spec in specs):
        return None
    if settings == other_settings:
        return "DCV is KDCV with the linear kernel, so the two are mathematically the same."
    # Of the kernel methods, only KPCA+LDA has no choice of decision.
    decisions = {settings.pop("decision", None), other_settings.pop("decision", None)}
    if decisions != {"score", None} or settings != other_settings:
        return None
    if class_sizes is not None and len(set(class_sizes)) > 1:
        return None
    common, fisher = sorted(specs, key=lambda spec: not spec.has_common_vectors)
    qualifier = " up to the effect of ridge" if settings["ridge"] != 0 else ""
    return (
        f"{common.title} with decision=score and {fisher.title} are mathematically the same"
        f"{qualifier}: with one kernel and equally many training images per person, both choose "
        "the largest least-squares fit of the labels. The paper's rule, decision=distance, differs."
    )
