"""Command dispatch, and the conversion of user errors to one-line messages."""

import importlib
import io
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from workbench import __version__
from workbench.cli.runtime_options import add_runtime_flags
from workbench.utils.errors import USER_ERRORS, format_error

_HOME_PREFIXES = ("~/", "~\\") if sys.platform == "win32" else ()  # Other shells expand them.
# Imported on demand, so that the window opens without them.
_MODULE_COMMANDS = {
    "datasets": ("inspect", "cache"),
    "experiments": ("evaluate", "compare", "verify", "sweep", "tune", "reproduce"),
    "models": ("train", "identify", "people"),
    "watch": ("watch",),
    "attendance": ("attendance",),
    "clustering": ("cluster",),
}
_COMMAND_MODULES = {name: module for module, names in _MODULE_COMMANDS.items() for name in names}


@click.command("window", hidden=True)
@click.argument("path", required=False, type=click.Path(path_type=Path))
@add_runtime_flags
@click.pass_context
def open_window(context: click.Context, path: Path | None) -> None:
    context.exit(context.obj(path))


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMAND_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMAND_MODULES:
            return None
        module = importlib.import_module(f"workbench.cli.{_COMMAND_MODULES[cmd_name]}")
        commands = (value for value in vars(module).values() if isinstance(value, click.Command))
        return next(command for command in commands if command.name == cmd_name)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] in _COMMAND_MODULES:
            return super().resolve_command(ctx, args)
        if not Path(args[0]).exists():
            raise click.UsageError(
                f"{args[0]} is not a directory, file or command; the commands are "
                f"{', '.join(_COMMAND_MODULES)}."
            )
        return "window", open_window, args


@click.group(
    cls=_LazyGroup,
    invoke_without_command=True,
    subcommand_metavar="[DATASET | MODEL | COMMAND ...]",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@add_runtime_flags
@click.version_option(__version__, message="Face Workbench %(version)s")
@click.pass_context
def command_group(context: click.Context) -> None:
    """Train, inspect and compare face recognisers.

    With no command, opens the window: on DATASET or MODEL, or on the last document.
    """
    if context.invoked_subcommand is None:
        context.exit(context.obj(None))


def run_command_line(
    run_window: Callable[[Path | None], int], arguments: Sequence[str] | None = None
) -> int:
    """Run one command line and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A console may lack a character.
    # Given None, Click on Windows would expand wildcards and variables in every argument.
    words = sys.argv[1:] if arguments is None else arguments
    words = [str(Path(w).expanduser()) if w.startswith(_HOME_PREFIXES) else w for w in words]
    try:
        status = command_group.main(words, "face-workbench", standalone_mode=False, obj=run_window)
    except click.ClickException as error:
        click.echo(f"Error: {' '.join(error.format_message().split())}", err=True)
        return error.exit_code
    except USER_ERRORS as error:
        click.echo(f"Error: {format_error(error)}", err=True)
        return 1
    except click.Abort:
        click.echo("Stopped.", err=True)
        return 130
    return status or 0
