"""The recipe, as a form derived from the declared settings."""

from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtCore import Qt

from workbench.app.state import AppState
from workbench.features.embedding import get_embedding_model
from workbench.features.registry import FEATURE_SETS
from workbench.gui import preferences, theme
from workbench.gui.page import PageHost
from workbench.gui.setting_editors import Editor, NumberEditor, create_editor
from workbench.gui.widgets.controls import ComboBox, create_link_button, format_tooltip
from workbench.gui.widgets.form import Form
from workbench.gui.widgets.layout import STRETCH, create_panel, create_row
from workbench.methods.registry import METHODS
from workbench.recognition.recipe import AUTO_FEATURES, PRESETS, SETTINGS, Recipe
from workbench.recognition.resolution import requires_network

_SETTINGS_SHOWN_ELSEWHERE = ("false_accept", "seed")
_REGISTRIES: dict[str, Any] = {"method": METHODS, "features": FEATURE_SETS}


class RecipeForm(Form):
    def __init__(self, state: AppState, host: PageHost) -> None:
        super().__init__()
        self._state, self._host = state, host
        self._shows_advanced = False
        self._drawn_key: tuple[object, ...] = ()
        self._editors: dict[str, Editor] = {}
        titles = {key: title for key, (title, _) in PRESETS.items()}
        self._preset = ComboBox("Preset", titles, self._on_preset_chosen, "A whole recipe at once.")
        self._preset.setPlaceholderText("Custom")
        self.add_row("Preset", self._preset.make_shrinkable())
        self._network = ComboBox(
            "Embedding model",
            {},
            self._on_network_chosen,
            "The ONNX network behind deep and fused features.\nFlag: --embedding-model",
        ).make_shrinkable()
        self._advanced_button = create_link_button("Advanced", self._toggle_advanced)
        self._add_editors(advanced=False)
        self.add_row(None, create_panel(create_row(self._advanced_button, STRETCH)))
        self._add_editors(advanced=True)
        state.settings_changed.connect(self.redraw)
        state.trial_changed.connect(self.redraw)
        self.redraw()

    def _add_editors(self, advanced: bool) -> None:
        for name, setting in SETTINGS.items():
            if setting.advanced == advanced and name not in _SETTINGS_SHOWN_ELSEWHERE:
                self._editors[name] = create_editor(setting, partial(self._on_edited, name))
                self.add_row(setting.label, self._editors[name])
                if name == "features":
                    self.add_row("Embedding", self._network)

    def _toggle_advanced(self) -> None:
        self._shows_advanced = not self._shows_advanced
        self.redraw()

    def redraw(self) -> None:
        recipe, resolved = self._state.recipe, self._state.resolved_recipe
        network = get_embedding_model()
        key = recipe, resolved, network, self._shows_advanced, len(METHODS), len(FEATURE_SETS)
        if key == self._drawn_key:
            return
        self._drawn_key = key
        self._update_registry_choices(recipe, resolved)
        values, changes, declarations = recipe.as_dict(), recipe.get_changes(), recipe.declarations
        feature_set = FEATURE_SETS.get(resolved.features)
        uses_preprocessing = feature_set is None or feature_set.uses_preprocessing
        for name, editor in self._editors.items():
            setting = declarations.get(name, SETTINGS[name])
            applies = name in values and values.get("kernel", setting.kernels[0]) in setting.kernels
            if name in ("preprocess", "image_size"):
                applies = uses_preprocessing or name in changes
            # A setting that differs from its default is never hidden.
            is_listed = not setting.advanced or self._shows_advanced or name in changes
            self.set_row_visible(editor, applies and is_listed)
            if applies:
                if isinstance(editor, NumberEditor):
                    editor.box.setting = setting
                editor.set_value(values[name])
        current = {"current": network.name} if network else {}
        self._network.set_options(current | {"default": "SFace", "choose": "Choose a file…"})
        self._network.set_value("current" if network else "default")
        self.set_row_visible(self._network, requires_network(resolved))
        icon = "mdi6.chevron-down" if self._shows_advanced else "mdi6.chevron-right"
        self._advanced_button.setIcon(theme.get_icon(icon, "accent"))
        self._preset.set_value(next((k for k in PRESETS if self._get_preset(k) == recipe), None))

    def _update_registry_choices(self, recipe: Recipe, resolved: Recipe) -> None:
        for name, registry in _REGISTRIES.items():
            editor: Any = self._editors[name]
            options = dict(SETTINGS[name].choices or {})
            options.setdefault(value := getattr(recipe, name), f"{value} (not loaded)")
            if name == "features" and recipe.features != resolved.features:
                options[AUTO_FEATURES] = f"Auto: {resolved.features_title}"
            if editor.set_options(options):
                for index, key in enumerate(options):
                    text = registry[key].help if key in registry else SETTINGS[name].help
                    editor.setItemData(index, format_tooltip(text), Qt.ItemDataRole.ToolTipRole)

    def _get_preset(self, key: str) -> Recipe:
        current = self._state.recipe.as_dict()
        kept = {name: current[name] for name in (*_SETTINGS_SHOWN_ELSEWHERE, "finder")}
        return PRESETS[key][1].changed(**kept)

    def _run_and_redraw(self, action: Callable[[], object]) -> None:
        """Redraw even if nothing changed, to restore a control whose value was refused."""
        self._drawn_key = ()
        self._host.run_action(action)
        self.redraw()

    def _on_preset_chosen(self, key: str) -> None:
        self._run_and_redraw(partial(self._host.documents.apply_recipe, self._get_preset(key)))

    def _on_network_chosen(self, key: str) -> None:
        if key == "choose":
            self._run_and_redraw(partial(preferences.choose_embedding_model, self, self._state))
        elif key == "default":
            self._run_and_redraw(partial(preferences.use_embedding_model, self._state, None))

    def _on_edited(self, name: str, get_value: Callable[[], Any]) -> None:
        def apply_change() -> None:
            recipe = self._state.recipe
            if name not in recipe.as_dict():  # A box that was just hidden reports on focus loss.
                return
            changes = {name: get_value()}
            if name == "kernel" and "gamma" in recipe.parameters:
                changes["gamma"] = None  # A value that suits one kernel is wrong for another.
            self._host.documents.apply_recipe(recipe.changed(**changes))

        self._run_and_redraw(apply_change)
