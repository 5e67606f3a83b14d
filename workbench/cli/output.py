"""Results go to standard output; progress and notices go to standard error."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click
from tqdm import tqdm

from workbench.utils import progress
lazy from workbench.reporting.report import Report
lazy from workbench.reporting.tables import format_table


def print_notice(text: str) -> None:
    tqdm.write(text, sys.stderr)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def print_report(report: Report, as_json: bool) -> None:
    if as_json:
        print_json(report.data | {"text": list(report.text)})
        return
    tables = [f"{table.title}\n{format_table(table, 'txt')}" for table in report.tables]
    click.echo("\n".join([*tables, *report.text]))


@contextmanager
def show_progress() -> Iterator[None]:
    """Show the enclosed work's progress, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    with tqdm(leave=False, delay=0.3, bar_format="{desc} {bar} {n_fmt}/{total_fmt}") as bar:

        def update_bar(activity: str, completed: int, total: int) -> None:
            bar.total = total or None
            bar.set_description_str(activity, refresh=False)
            bar.update(completed - bar.n)

        bar.miniters = 0
        with progress.track_progress(update_bar):
            yield
