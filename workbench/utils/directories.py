"""The directories in which the program keeps files between runs."""

import os
from pathlib import Path

import platformdirs

APPLICATION = "face-workbench"
MODELS_VARIABLE = "FACE_WORKBENCH_MODELS"


def get_data_directory() -> Path:
    return platformdirs.user_data_path(APPLICATION, appauthor=False)


def get_models_directory() -> Path:
    """Return the directory of pretrained networks that the user manages."""
    return Path(os.environ.get(MODELS_VARIABLE) or get_data_directory() / "models").expanduser()


def get_cache_directory() -> Path:
    default = platformdirs.user_cache_path(APPLICATION, appauthor=False)
    return Path(os.environ.get("FACE_WORKBENCH_CACHE") or default).expanduser()
