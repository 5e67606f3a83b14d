"""`python -m benchmarks [SECTION...]` prints the Markdown tables of each section."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import click

from workbench.__main__ import configure_process

SECTIONS = sorted(
    path.stem
    for path in Path(__file__).parent.glob("[a-z]*.py")
    if "\ndef run(" in path.read_text()
)


def print_section(section):
    configure_process()
    from benchmarks.inputs import SCRATCH_DIRECTORY, SHARED_DIRECTORY

    models_directory = SHARED_DIRECTORY / "models"
    os.environ.setdefault("FACE_WORKBENCH_MODELS", str(models_directory))
    liveness_model = models_directory / "minifasnet_v2.onnx"
    os.environ.setdefault("FACE_WORKBENCH_LIVENESS_MODEL", str(liveness_model))
    os.environ.setdefault("QT_QPA_PLATFORM", "xcb" if "DISPLAY" in os.environ else "offscreen")
    for name in ("FACE_WORKBENCH_CACHE", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"):
        os.environ[name] = str(SCRATCH_DIRECTORY)
    click.echo(f"\n## {section}\n")
    is_heading = True
    for row in importlib.import_module(f"benchmarks.{section}").run():
        click.echo(f"| {' | '.join(map(str, row))} |" if row else "")
        if is_heading:
            click.echo(f"{'|---' * len(row)}|")
        is_heading = not row  # An empty row starts another table.


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(SECTIONS))
def main(sections):
    """Measure the given SECTIONS, or all of them, each in a process of its own."""
    if len(sections) == 1:
        print_section(*sections)
        return
    for section in sections or SECTIONS:
        subprocess.run([sys.executable, "-m", "benchmarks", section], check=True)


main()
