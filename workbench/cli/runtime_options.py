"""The flags that configure the process: plug-ins and the embedding network.

The window's start-up path imports this module, so it imports the stages only on demand.
"""

from functools import partial
from pathlib import Path
from typing import Any

import click


def _select_embedding_model(context: click.Context, option: Any, path: Path | None) -> None:
    if path:
        from workbench.features.embedding import set_embedding_model

        set_embedding_model(path)


def _load_plugins(
    entry_points: bool, context: click.Context, option: Any, paths: tuple[Path, ...]
) -> None:
    if paths or entry_points:
        from workbench.cli.output import print_notice
        from workbench.recognition.plugins import load_plugins

        for message in load_plugins(paths):
            print_notice(message)


def add_runtime_flags(command: Any, entry_points: bool = False) -> Any:
    """Add both flags to `command`. With `entry_points`, installed plug-ins always load."""
    common: dict[str, Any] = {"type": click.Path(path_type=Path), "metavar": "FILE"}
    command = click.option(
        "--plugin",
        multiple=True,
        callback=partial(_load_plugins, entry_points),
        expose_value=False,
        help="Load methods or extractors from a Python file.",
        **common,
    )(command)
    return click.option(
        "--embedding-model",
        callback=_select_embedding_model,
        expose_value=False,
        help="Use this ONNX network in place of SFace.",
        **common,
    )(command)
