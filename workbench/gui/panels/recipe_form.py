"""Forms for the selected recipe, derived from the declarations of its settings."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from workbench.app.experiments.recipe_set import RecipeSet
from workbench.app.state import AppState
from workbench.features.registry import FEATURE_SETS
from workbench.gui.page import PageHost
from workbench.gui.panels.setting_editors import Editor, create_editor
from workbench.gui.widgets.controls import ComboBox, format_tooltip
from workbench.gui.widgets.layout import Form
from workbench.methods.parameters import KERNELS, Parameter
from workbench.methods.registry import METHODS
from workbench.recognition.recipe import AUTO_FEATURES, PRESETS, Recipe

_SETTINGS_SHOWN_ELSEWHERE = ("false_accept", "seed")
_IMAGE_SETTINGS = ("preprocess", "image_size", "mirror")
_REGISTRIES: dict[str, Any] = {"method": METHODS, "features": FEATURE_SETS}


def _list_effective_settings(recipe: Recipe) -> list[Parameter]:
    """Return the declarations of the settings that have an effect on `recipe`."""
    omitted, feature_set = set(_SETTINGS_SHOWN_ELSEWHERE), FEATURE_SETS.get(recipe.features)
    if feature_set and not feature_set.uses_preprocessing:
        omitted.update(_IMAGE_SETTINGS)
    declarations = recipe.declarations.items()
    return [
        each for name, each in declarations if name not in omitted and recipe.uses_setting(name)
    ]


def _is_prominent(setting: Parameter, recipe: Recipe) -> bool:
    """The method, the kernel, the kernel's parameters and a plug-in's parameters are prominent."""
    spec = METHODS.get(recipe.method)
    if spec and spec.is_plugin and setting.name in recipe.parameters:
        return not setting.advanced
    is_kernel_parameter = len(setting.kernels) < len(KERNELS) and not setting.advanced
    return setting.name in ("method", "kernel") or is_kernel_parameter


class RecipeForm(Form):
    """The prominent settings. An editor is created when its setting is first shown."""

    def __init__(self, state: AppState, host: PageHost, is_horizontal: bool = False) -> None:
        super().__init__(is_horizontal)
        self._state, self._host = state, host
        self._drawn_key: tuple[object, ...] = ()
        self._editors: list[tuple[Parameter, Editor]] = []
        state.settings_changed.connect(self.redraw)
        state.trial_changed.connect(self.redraw)
        self.redraw()

    def redraw(self) -> None:
        recipe, resolved = self._state.recipe, self._state.resolved_recipe
        key = recipe, resolved, *METHODS.values(), len(FEATURE_SETS)
        if key != self._drawn_key:
            self._drawn_key = key
            self.show_rows(self._update_fields(resolved))

    def _update_fields(self, resolved: Recipe) -> list[QWidget]:
        """Bring the fields that apply to `resolved` up to date, and return them."""
        settings = _list_effective_settings(resolved)
        return [self._update_editor(each) for each in settings if _is_prominent(each, resolved)]

    def _update_editor(self, setting: Parameter) -> Editor:
        editor = next((editor for each, editor in self._editors if each == setting), None)
        if editor is None:
            editor = create_editor(setting, partial(self._on_edited, setting))
            self._editors.append((setting, editor))
            self.add_row(setting.label, editor)
        value = self._state.recipe.as_dict()[setting.name]
        if setting.name in _REGISTRIES and isinstance(editor, ComboBox):
            self._update_registry_choices(editor, setting, value)
        editor.set_value(value)
        return editor

    def _update_registry_choices(self, box: ComboBox, setting: Parameter, value: str) -> None:
        options, resolved = dict(setting.choices or {}), self._state.resolved_recipe
        options.setdefault(value, f"{value} (not loaded)")
        if setting.name == "features" and value != resolved.features:
            options[AUTO_FEATURES] = f"Auto: {resolved.features_title}"
        if box.set_options(options):
            for index, key in enumerate(options):
                text = _REGISTRIES[setting.name].get(key, setting).help
                box.setItemData(index, format_tooltip(text), Qt.ItemDataRole.ToolTipRole)

    def _run_and_redraw(self, action: Callable[[], object]) -> None:
        """Redraw even if nothing changed, to restore a control whose value was refused."""
        self._drawn_key = ()
        self._host.run_action(action)
        self.redraw()

    def _on_edited(self, setting: Parameter, get_value: Callable[[], Any]) -> None:
        self._run_and_redraw(partial(self._apply_edit, setting, get_value))

    def _apply_edit(self, setting: Parameter, get_value: Callable[[], Any]) -> None:
        recipe, recipe_set = self._state.recipe, self._state.get_shared(RecipeSet)
        if recipe.declarations.get(setting.name) != setting:
            return  # A box that was just hidden reports on focus loss.
        if setting.name == "method" and recipe_set.selected_key == recipe.method:
            recipe_set.select_row(get_value())
            return
        changes = {setting.name: get_value()}
        if setting.name == "kernel" and recipe.kernel:
            changes["gamma"] = None  # A value that suits one kernel is wrong for another.
        self._host.documents.apply_recipe(recipe.changed(**changes))


class RecipeBar(RecipeForm):
    """The prominent settings in one line, for a page without the side panel."""

    def __init__(self, state: AppState, host: PageHost) -> None:
        super().__init__(state, host, is_horizontal=True)


class AdvancedRecipeForm(RecipeForm):
    """The presets, and every setting that is not prominent."""

    @cached_property
    def _preset_box(self) -> ComboBox:
        titles = {key: title for key, (title, _) in PRESETS.items()}
        box = ComboBox("Preset", titles, self._on_preset_chosen, "A whole recipe at once.")
        box.setPlaceholderText("Custom")
        self.add_row("Preset", box.make_shrinkable())
        return box

    def _update_fields(self, resolved: Recipe) -> list[QWidget]:
        state = self._state
        presets = (key for key in PRESETS if self._get_preset(key) == state.recipe)
        self._preset_box.set_value(next(presets, None))
        has_images = state.dataset is None or state.dataset.has_images
        omitted = () if has_images else ("features", "finder", *_IMAGE_SETTINGS)
        return [self._preset_box] * has_images + [
            self._update_editor(setting)
            for setting in _list_effective_settings(resolved)
            if setting.name not in omitted and not _is_prominent(setting, resolved)
        ]

    def _get_preset(self, key: str) -> Recipe:
        current = self._state.recipe.as_dict()
        kept = {name: current[name] for name in (*_SETTINGS_SHOWN_ELSEWHERE, "finder")}
        return PRESETS[key][1].changed(**kept)

    def _on_preset_chosen(self, key: str) -> None:
        self._run_and_redraw(partial(self._host.documents.apply_recipe, self._get_preset(key)))
