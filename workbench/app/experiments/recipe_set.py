"""The one list of recipes, which the side panel edits and every page reads."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

from workbench.app.events import Event
from workbench.app.state import AppState
from workbench.app.workspace import PINS, Pin
from workbench.evaluation.recipe_sets import create_kernel_recipes
from workbench.features.preprocessing import PREPROCESSOR_TITLES
from workbench.methods.registry import PAPER_METHODS
from workbench.recognition.equivalence import create_paper_recipe
from workbench.recognition.recipe import GENERAL_SETTINGS, Recipe
from workbench.utils.errors import WorkbenchError

MAX_PINS = 12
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
_DATASET_SETTINGS = ("finder", "seed", "false_accept")
_INPUT_SETTINGS = tuple(name for name in GENERAL_SETTINGS if name != "method")


@dataclass(frozen=True)
class RecipeRow:
    """`key` is a method's name or the id of `pin`."""

    key: str
    recipe: Recipe
    pin: Pin | None
    is_compared: bool


def _copy_settings(source: Recipe, target: Recipe, names: Iterable[str]) -> Recipe:
    """Unlike `Recipe.changed`, this accepts a plug-in that is not loaded."""
    return Recipe.from_dict(target.as_dict() | {name: getattr(source, name) for name in names})


class RecipeSet:
    """One row per method, then one per pin. The selected row is the state's recipe.

    The methods' rows share their features and preprocessing; a pin has its own.
    """

    def __init__(self, state: AppState) -> None:
        self._state = state
        self.changed: Event[*tuple[()]] = Event()
        self.variation: Variation = None
        self._selected_pin_id: str | None = None
        self._excluded_keys: set[str] = set()
        state.document_opened.connect(self._on_document_opened)
        state.settings_changed.connect(self._store_selected_row)
        state.dataset_changed.connect(self._check_selected_pin)
        state.records_changed.connect(self._check_selected_pin)

    def _on_document_opened(self) -> None:
        state = self._state
        self._excluded_keys.clear()
        is_pin_selected = (
            state.view.method_recipes and state.recipe not in state.view.method_recipes
        )
        self._selected_pin_id = self._find_current_pin() if is_pin_selected else None

    def _check_selected_pin(self) -> None:
        """A merge with another program's changes can alter the pin or the recipe."""
        pin_id = self._selected_pin_id
        if pin_id and self._get_pin_recipes().get(pin_id) != self._state.recipe:
            self._selected_pin_id = None
        self.changed.emit()

    def _get_pin_recipes(self) -> dict[str, Recipe]:
        current, pins = self._state.recipe, self._state.pins
        return {pin.id: _copy_settings(current, pin.recipe, _DATASET_SETTINGS) for pin in pins}

    def _find_current_pin(self) -> str | None:
        pairs = self._get_pin_recipes().items()
        return next((key for key, recipe in pairs if recipe == self._state.recipe), None)

    def _get_method_rows(self) -> dict[str, Recipe]:
        current = self._state.recipe
        stored = {recipe.method: recipe for recipe in self._state.view.method_recipes}
        recipes = {name: stored.get(name) or Recipe(method=name) for name in PAPER_METHODS} | stored
        shared_names: Iterable[str] = _DATASET_SETTINGS
        if self._selected_pin_id is None:
            recipes[current.method], shared_names = current, _INPUT_SETTINGS
        return {name: _copy_settings(current, r, shared_names) for name, r in recipes.items()}

    def _store_selected_row(self) -> None:
        state, pin_id = self._state, self._selected_pin_id
        if pin_id and self._get_pin_recipes().get(pin_id) != state.recipe:
            self._update_pin(pin_id, recipe=state.recipe)
        # Storing the defaults would load pydantic before the first plot.
        if state.view.method_recipes or pin_id or state.recipe.get_changes():
            state.update_view(method_recipes=tuple(self._get_method_rows().values()))
        self.changed.emit()

    def _update_pin(self, pin_id: str, **changes: Any) -> None:
        pins = self._state.pins
        self._state.set_records(
            PINS, (replace(pin, **changes) if pin.id == pin_id else pin for pin in pins)
        )

    # Reading

    @property
    def selected_key(self) -> str:
        return self._selected_pin_id or self._state.recipe.method

    def get_rows(self) -> list[RecipeRow]:
        pins = {pin.id: pin for pin in self._state.pins}
        recipes = self._get_method_rows() | self._get_pin_recipes()
        recipes[self.selected_key] = self._state.recipe
        return [
            RecipeRow(
                key, r, pins.get(key), key not in self._excluded_keys and not r.missing_plugins
            )
            for key, r in recipes.items()
        ]

    def get_recipe(self, method: str) -> Recipe:
        """Return the row of `method`; an unlisted method has its defaults, on the same input."""
        rows = self._get_method_rows()
        return rows.get(method) or _copy_settings(
            rows[PAPER_METHODS[0]], Recipe(method=method), _INPUT_SETTINGS
        )

    def get_method_recipes(self) -> list[Recipe]:
        """Return the rows of the papers' five methods."""
        return list(self._get_method_rows().values())[: len(PAPER_METHODS)]

    def get_recipes(self, includes_variation: bool = True) -> dict[Recipe, str]:
        """Return each compared recipe with its custom title, or "" for an automatic one."""
        recipes: dict[Recipe, str] = {}
        for row in self.get_rows():
            if row.is_compared and not recipes.get(row.recipe):
                recipes[row.recipe] = row.pin.title if row.pin else ""
        recipes = recipes or {self._state.recipe: ""}
        if self.variation is None or not includes_variation:
            return recipes
        name, values = self.variation
        return {
            recipe.changed(**{name: value}): title and f"{title}, {name} {str(value).lower()}"
            for recipe, title in recipes.items()
            for value in values
        }

    # Selecting and comparing

    def select_row(self, key: str) -> None:
        """Make a row the current recipe. An unlisted method gets a row."""
        pin_recipe = self._get_pin_recipes().get(key)
        recipe = pin_recipe or self.get_recipe(key)
        self._selected_pin_id = key if pin_recipe else None
        self._state.set_recipe(recipe)

    def set_variation(self, variation: Variation) -> None:
        self.variation = variation
        self.changed.emit()

    def set_compared_keys(self, keys: Collection[str]) -> None:
        """Compare the rows in `keys`, or for none, the selected row."""
        keys = keys or [self.selected_key]
        self._excluded_keys = {row.key for row in self.get_rows() if row.key not in keys}
        self.changed.emit()

    def compare_selected(self) -> None:
        self.set_compared_keys([self.selected_key])

    def compare_methods(self, methods: Collection[str]) -> None:
        added = {method: self.get_recipe(method) for method in methods}
        self._state.update_view(method_recipes=tuple((self._get_method_rows() | added).values()))
        self.set_compared_keys(methods)

    def compare_kernels(self) -> None:
        """Compare the current recipe under each kernel, in new pins where no row has it."""
        recipes = create_kernel_recipes(self._state.recipe)
        listed = {row.recipe for row in self.get_rows()}
        self._add_pins([recipe for recipe in recipes if recipe not in listed])
        self.set_compared_keys([row.key for row in self.get_rows() if row.recipe in recipes])

    # Editing

    def reset_methods(self, uses_papers: bool) -> None:
        """Give every method's row its paper's parameters and no mirroring, or its defaults."""
        rows = self._get_method_rows()
        for method, recipe in rows.items():
            if uses_papers and not recipe.missing_plugins:
                rows[method] = create_paper_recipe(recipe, method)
            elif not recipe.missing_plugins:
                kept_names = (name for name in _INPUT_SETTINGS if name != "mirror")
                rows[method] = _copy_settings(recipe, Recipe(method=method), kept_names)
        self._state.update_view(method_recipes=tuple(rows.values()))
        current = self._state.recipe
        self._state.set_recipe(current if self._selected_pin_id else rows[current.method])

    def edit_method(self, method: str, name: str, value: object) -> None:
        """Change a setting of `method` without selecting its row; a shared one changes in all."""
        rows, current = self._get_method_rows(), self._state.recipe
        # A gamma that suits one kernel is wrong for another.
        changes = {name: value} | ({"gamma": None} if name == "kernel" else {})
        for key in rows if name in _INPUT_SETTINGS else [method]:
            rows[key] = Recipe.from_dict(rows[key].as_dict() | changes)
        self._state.update_view(method_recipes=tuple(rows.values()))
        self._state.set_recipe(current if self._selected_pin_id else rows[current.method])

    def _add_pins(self, recipes: Collection[Recipe]) -> None:
        pins = self._state.pins
        if len(pins) + len(recipes) > MAX_PINS:
            raise WorkbenchError(f"At most {MAX_PINS} recipes can be pinned; remove a pin first.")
        self._state.set_records(PINS, [*pins, *(Pin("", recipe) for recipe in recipes)])

    def pin_current_recipe(self) -> None:
        if self._find_current_pin() is None:
            self._add_pins([self._state.recipe])
        self._state.post_status("Pinned a copy. Change the settings to compare the two.")

    def rename_pin(self, pin_id: str, title: str) -> None:
        self._update_pin(pin_id, title=title)

    def remove_row(self, key: str) -> None:
        """Remove a pin, or the row of a method other than the five."""
        state = self._state
        if key == self.selected_key:
            self.select_row(PAPER_METHODS[0])
        self._excluded_keys.discard(key)
        state.update_view(
            method_recipes=tuple(each for each in state.view.method_recipes if each.method != key)
        )
        state.set_records(PINS, (pin for pin in state.pins if pin.id != key))
        self.changed.emit()
