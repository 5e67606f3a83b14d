"""Which recipes are compared. All comparison pages share the choice."""

from dataclasses import replace
from functools import lru_cache

from workbench.app.events import Event
from workbench.app.state import AppState
from workbench.app.workspace import Pin
from workbench.evaluation.recipe_sets import (
    create_kernel_recipes,
    create_method_recipes,
)
from workbench.features.preprocessing import PREPROCESSOR_TITLES
from workbench.methods.registry import METHODS
from workbench.recognition.equivalence import create_paper_recipe
from workbench.recognition.recipe import Recipe
from workbench.utils.errors import WorkbenchError

MAX_PINS = 8
RECIPE_MODES = {
    "methods": "The five methods",
    "all": "All methods and plug-ins",
    "kernels": "The four kernels",
    "current": "Current recipe",
    "pinned": "Pinned and current",
}
# A key is a setting with the values that every recipe is run with.
type Variation = tuple[str, tuple[object, ...]] | None
VARIATIONS: dict[Variation, str] = {
    None: "No variants",
    **{
        ("preprocess", ("none", name)): f"± {title}"
        for name, title in PREPROCESSOR_TITLES.items()
        if name != "none"
    },
    ("preprocess", tuple(PREPROCESSOR_TITLES)): "Every preprocessing",
    ("mirror", (False, True)): "± mirroring",
}
# These settings belong to the dataset and the split, so pins follow the current recipe in them.
_SHARED_SETTINGS = ("finder", "seed", "false_accept")


@lru_cache(1)  # Every redraw and header update asks for the same recipes.
def _derive_recipes(mode: str, current: Recipe, methods: tuple[str, ...]) -> tuple[Recipe, ...]:
    match mode:
        case "methods":
            return tuple(create_method_recipes(current))
        case "all":
            return tuple(create_paper_recipe(current, method) for method in methods)
        case "kernels":
            return tuple(create_kernel_recipes(current))
    return (current,)


class RecipeSet:
    """Derives recipes from the current one, and edits the pins."""

    def __init__(self, state: AppState) -> None:
        self._state = state
        self.changed: Event[*tuple[()]] = Event()
        self.mode = "pinned" if state.pins else "methods"
        self.variation: Variation = None
        state.pins_changed.connect(self._on_pins_changed)

    def _on_pins_changed(self) -> None:
        if self.mode == "pinned" and not self._state.pins:
            self.mode = "methods"
        self.changed.emit()

    def set_mode(self, mode: str) -> None:
        self.mode = mode
        self.changed.emit()

    def set_variation(self, variation: Variation) -> None:
        self.variation = variation
        self.changed.emit()

    def _get_base_recipes(self) -> dict[Recipe, str]:
        current = self._state.recipe
        if self.mode != "pinned":
            return dict.fromkeys(_derive_recipes(self.mode, current, tuple(METHODS)), "")
        shared = {name: getattr(current, name) for name in _SHARED_SETTINGS}
        pins = [pin for pin in self._state.pins if not pin.recipe.missing_plugins]
        titles = {pin.recipe.changed(**shared): pin.title for pin in pins}
        return titles | {current: titles.get(current, "")}

    def get_recipes(self, includes_variation: bool = True) -> dict[Recipe, str]:
        """Return each recipe with its custom title, or "" for an automatic one."""
        recipes = self._get_base_recipes()
        if self.variation is None or not includes_variation:
            return recipes
        name, values = self.variation
        return {
            recipe.changed(**{name: value}): title and f"{title}, {name} {str(value).lower()}"
            for recipe, title in recipes.items()
            for value in values
        }

    def pin_current_recipe(self) -> None:
        pins, recipe = self._state.pins, self._state.recipe
        if all(pin.recipe != recipe for pin in pins):
            if len(pins) >= MAX_PINS:
                raise WorkbenchError(
                    f"At most {MAX_PINS} recipes can be pinned; remove a pin first."
                )
            self._state.set_pins([*pins, Pin("", recipe)])
        self.set_mode("pinned")
        self._state.post_status("Pinned. Change the recipe to compare the two.")

    def rename_pin(self, index: int, title: str) -> None:
        pins = list(self._state.pins)
        pins[index] = replace(pins[index], title=title)
        self._state.set_pins(pins)

    def remove_pin(self, index: int) -> None:
        pins = self._state.pins
        self._state.set_pins([*pins[:index], *pins[index + 1 :]])
