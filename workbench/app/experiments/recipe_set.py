"""The one list of recipes, which the side panel edits and every page reads."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from workbench.app.events import Event
from workbench.app.state import AppState
from workbench.app.workspace import Pin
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

type RowKey = str | int  # A method's name, or a pin's index.


@dataclass(frozen=True)
class RecipeRow:
    """`title` is a pin's custom title, or ""."""

    key: RowKey
    recipe: Recipe
    title: str
    is_compared: bool


def _copy_settings(source: Recipe, target: Recipe, names: Iterable[str]) -> Recipe:
    """Unlike `Recipe.changed`, this accepts a plug-in that is not loaded."""
    settings = {name: getattr(source, name) for name in names}
    if all(getattr(target, name) == value for name, value in settings.items()):
        return target
    return Recipe.from_dict(target.as_dict() | settings)


class RecipeSet:
    """One row per method, then one per pin. The selected row is the state's recipe.

    The methods' rows share their features and preprocessing; a pin has its own.
    """

    def __init__(self, state: AppState) -> None:
        self._state = state
        self.changed: Event[*tuple[()]] = Event()
        self.variation: Variation = None
        self._selected_pin: int | None = None
        self._excluded_keys: set[RowKey] = set()
        self._method_recipes: tuple[Recipe, ...] = ()
        state.document_opened.connect(self._on_document_opened)
        state.settings_changed.connect(self._store_selected_row)
        state.pins_changed.connect(self._on_pins_changed)

    def _on_document_opened(self) -> None:
        self._excluded_keys.clear()
        self._selected_pin = None
        if self._method_recipes and self._state.recipe not in self._method_recipes:
            self._selected_pin = self._find_pin(self._state.recipe)

    def _on_pins_changed(self) -> None:
        index = self._selected_pin
        if index is not None and self._get_pin_recipes()[index : index + 1] != [self._state.recipe]:
            # A merge with another program's changes has moved or removed the selected pin.
            self._selected_pin = self._find_pin(self._state.recipe)
        self.changed.emit()

    def _get_pin_recipes(self) -> list[Recipe]:
        current = self._state.recipe
        return [_copy_settings(current, pin.recipe, _DATASET_SETTINGS) for pin in self._state.pins]

    def _find_pin(self, recipe: Recipe) -> int | None:
        recipes = self._get_pin_recipes()
        return recipes.index(recipe) if recipe in recipes else None

    def _get_method_rows(self) -> dict[str, Recipe]:
        current = self._state.recipe
        stored = {recipe.method: recipe for recipe in self._method_recipes}
        recipes = {name: stored.get(name) or Recipe(method=name) for name in PAPER_METHODS} | stored
        shared_names: Iterable[str] = _DATASET_SETTINGS
        if self._selected_pin is None:
            recipes[current.method], shared_names = current, _INPUT_SETTINGS
        return {name: _copy_settings(current, r, shared_names) for name, r in recipes.items()}

    def _store_selected_row(self) -> None:
        state, index = self._state, self._selected_pin
        if index is None:
            self._method_recipes = tuple(self._get_method_rows().values())
        elif self._get_pin_recipes()[index] != state.recipe:
            self._replace_pin(index, replace(state.pins[index], recipe=state.recipe))
        self.changed.emit()

    def _replace_pin(self, index: int, pin: Pin) -> None:
        pins = self._state.pins
        self._state.set_pins([*pins[:index], pin, *pins[index + 1 :]])

    # Reading

    @property
    def selected_key(self) -> RowKey:
        return self._state.recipe.method if self._selected_pin is None else self._selected_pin

    def get_rows(self) -> list[RecipeRow]:
        recipes: dict[RowKey, Recipe] = {}
        recipes.update(self._get_method_rows().items())
        recipes.update(enumerate(self._get_pin_recipes()))
        recipes[self.selected_key] = self._state.recipe
        return [
            RecipeRow(
                key,
                recipe,
                self._state.pins[key].title if isinstance(key, int) else "",
                key not in self._excluded_keys and not recipe.missing_plugins,
            )
            for key, recipe in recipes.items()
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
                recipes[row.recipe] = row.title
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

    def select_row(self, key: RowKey) -> None:
        """Make a row the current recipe. An unlisted method gets a row."""
        recipe = self._get_pin_recipes()[key] if isinstance(key, int) else self.get_recipe(key)
        self._selected_pin = key if isinstance(key, int) else None
        self._state.set_recipe(recipe)

    def select_method(self, method: str) -> None:
        self.select_row(method)

    def set_variation(self, variation: Variation) -> None:
        self.variation = variation
        self.changed.emit()

    def set_compared_keys(self, keys: Collection[RowKey]) -> None:
        """Compare the rows in `keys`, or for none, the selected row."""
        keys = keys or [self.selected_key]
        self._excluded_keys = {row.key for row in self.get_rows() if row.key not in keys}
        self.changed.emit()

    def compare_selected(self) -> None:
        self.set_compared_keys([self.selected_key])

    def compare_methods(self, methods: Collection[str]) -> None:
        added = {method: self.get_recipe(method) for method in methods}
        self._method_recipes = tuple((self._get_method_rows() | added).values())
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
        self._method_recipes = tuple(rows.values())
        current = self._state.recipe
        self._state.set_recipe(rows[current.method] if self._selected_pin is None else current)

    def reload_plugins(self) -> None:
        """Bind every row to the plug-ins' present code, and train again if that has changed."""
        state, index = self._state, self._selected_pin
        previous = state.recipe
        self._method_recipes = tuple(recipe.changed() for recipe in self._method_recipes)
        state.set_pins(replace(pin, recipe=pin.recipe.changed()) for pin in state.pins)
        self._selected_pin = index
        state.set_recipe(previous.changed())
        if state.recipe != previous:
            state.reload_networks()

    def _add_pins(self, recipes: Collection[Recipe]) -> None:
        pins = self._state.pins
        if len(pins) + len(recipes) > MAX_PINS:
            raise WorkbenchError(f"At most {MAX_PINS} recipes can be pinned; remove a pin first.")
        self._state.set_pins([*pins, *(Pin("", recipe) for recipe in recipes)])

    def pin_current_recipe(self) -> None:
        if self._find_pin(self._state.recipe) is None:
            self._add_pins([self._state.recipe])
        self._state.post_status("Pinned a copy. Change the settings to compare the two.")

    def rename_pin(self, index: int, title: str) -> None:
        self._replace_pin(index, replace(self._state.pins[index], title=title))

    def remove_row(self, key: RowKey) -> None:
        """Remove a pin, or the row of a method other than the five."""
        if key == self.selected_key:
            self.select_row(PAPER_METHODS[0])
        if isinstance(key, str):
            self._method_recipes = tuple(r for r in self._method_recipes if r.method != key)
            self._excluded_keys.discard(key)
            self.changed.emit()
            return
        self._excluded_keys = {
            each - (each > key) if isinstance(each, int) else each
            for each in self._excluded_keys - {key}
        }
        self._state.set_pins(pin for index, pin in enumerate(self._state.pins) if index != key)
