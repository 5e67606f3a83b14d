"""The settings that outlast a document: theme, networks, plug-ins, cache and reopening."""

import os
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QWidget

from workbench.app.jobs import JobScope
from workbench.app.state import AppState
from workbench.detection.cache import clear_cache, describe_cache
from workbench.features.embedding import (
    get_embedding_model,
    load_embedding_extractor,
    set_embedding_model,
)
from workbench.features.registry import FEATURE_SETS
from workbench.gui import dialogs, theme
from workbench.gui.dialogs import Button
from workbench.gui.settings import get_flag_setting, get_settings, get_text_setting
from workbench.methods.registry import METHODS
from workbench.recognition.open_set.background import get_network_background
from workbench.recognition.plugins import load_plugins
from workbench.storage import sessions
from workbench.utils.directories import MODELS_VARIABLE, get_models_directory


def get_theme_name() -> str:
    return get_text_setting("theme", "system")


def set_theme_name(name: str) -> None:
    get_settings().setValue("theme", name)
    theme.apply_theme(name)


def is_reopening_enabled() -> bool:
    return get_flag_setting("reopen", True)


def toggle_reopening() -> None:
    get_settings().setValue("reopen", not is_reopening_enabled())
    if not is_reopening_enabled():
        sessions.delete_last_session()


def apply_saved_paths() -> None:
    """Flags and environment variables take precedence over the saved paths."""
    if (directory := get_text_setting("models")) and not os.environ.get(MODELS_VARIABLE):
        os.environ[MODELS_VARIABLE] = directory
    if (path := get_text_setting("embedding_model")) and get_embedding_model() is None:
        set_embedding_model(Path(path))


def use_embedding_model(state: AppState, path: Path | None) -> None:
    """Switch to the network at `path`, once it has been validated; None is SFace."""

    def validate() -> None:
        if path:
            get_network_background(load_embedding_extractor(path))

    def on_validated(_: None) -> None:
        set_embedding_model(path)
        get_settings().setValue("embedding_model", str(path or ""))
        state.post_status(f"The embedding model is now {path.name if path else 'SFace'}.")
        state.reload_networks()

    state.jobs.submit("embedding model", validate, on_validated, scope=JobScope.SESSION)


def choose_embedding_model(parent: QWidget, state: AppState) -> None:
    for path in dialogs.choose_files(parent, "Choose an embedding model", "ONNX networks (*.onnx)"):
        use_embedding_model(state, path)


def choose_models_directory(parent: QWidget, state: AppState) -> None:
    title = f"Directory of pretrained networks (now {get_models_directory()})"
    if directory := dialogs.choose_directory(parent, title):
        os.environ[MODELS_VARIABLE] = str(directory)
        get_settings().setValue("models", str(directory))
        state.post_status(f"Pretrained networks are now read from {directory}.")
        state.reload_networks()


def load_plugin_files(state: AppState, paths: list[Path]) -> None:
    """Load `paths` and the installed entry points in the background."""
    known_names = {*METHODS, *FEATURE_SETS}

    def on_loaded(failures: list[str]) -> None:
        for failure in failures:
            state.post_notice(failure)
        new_names = sorted({*METHODS, *FEATURE_SETS} - known_names)
        if new_names or paths:
            previous = state.recipe
            state.set_recipe(previous.changed())  # A recipe holds the hashes of its plug-ins' code.
            if state.recipe != previous:
                state.reload_networks()
        if paths:
            state.post_status(f"Loaded {', '.join(new_names) or paths[0].name}.")

    work = partial(load_plugins, paths)
    state.jobs.submit(f"plug-ins {paths}", work, on_loaded, scope=JobScope.SESSION)


def choose_plugin_file(parent: QWidget, state: AppState) -> None:
    title = "Load a plug-in (this runs its code)"
    if paths := dialogs.choose_files(parent, title, "Python files (*.py)"):
        load_plugin_files(state, paths)


def confirm_clear_cache(parent: QWidget, state: AppState) -> None:
    text = f"{describe_cache()}\n\nClear it?"
    if dialogs.ask_question(parent, "Cache", text, Button.Yes | Button.No) == Button.Yes:
        clear_cache()
        state.post_status("Cleared the cache.")
