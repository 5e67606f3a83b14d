"""The `attendance` command: a model's register."""

from pathlib import Path

import click

from workbench.attendance.register import Register
from workbench.attendance.reports import create_register_table, serialize_register
from workbench.cli import options
from workbench.cli.output import print_json, print_notice
from workbench.reporting.tables import format_table
from workbench.storage.model_file import read_model
from workbench.utils.files import write_text


@click.command("attendance")
@click.argument("model", type=options.PATH)
@click.option("--csv", "csv_path", type=options.PATH, metavar="FILE", help="Also write it as CSV.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def print_attendance(model: Path, csv_path: Path | None, as_json: bool) -> None:
    """Print who attended each meeting."""
    contents = read_model(model)
    register = Register(contents.dataset.people, lambda section: section.read(contents.workspace))
    table = create_register_table(register)
    if csv_path:
        write_text(csv_path, format_table(table, "csv"), "utf-8-sig")  # Excel needs the BOM.
    if not register.meetings:
        print_notice(
            "There is no meeting yet; record one on the Live page or with watch --meeting."
        )
    if as_json:
        print_json(serialize_register(register))
    else:
        click.echo(format_table(table, "txt"), nl=False)
