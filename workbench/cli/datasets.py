"""The commands that look at datasets."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from workbench.cli import options
from workbench.cli.output import print_json, print_notice, show_progress
from workbench.datasets.dataset import Dataset
from workbench.datasets.splits import SplitProtocol
from workbench.detection.cache import clear_cache, describe_cache
from workbench.features.cache import FeatureCache
from workbench.recognition.curation.health import FINDING_TITLES, Finding, check_dataset_health
from workbench.recognition.loading import load_dataset
from workbench.recognition.recipe import SETTINGS

_MAX_PRINTED_VALUES = 12


def _get_path(dataset: Dataset, row: int) -> str:
    """Return the path of a row's file, as it is reached from the working directory if it can be."""
    source = dataset.faces[row].source
    if source and dataset.origin and dataset.origin.is_dir():
        return (dataset.origin / source).as_posix()
    return source or f"face {row + 1}"


def _list_flagged(dataset: Dataset, findings: list[Finding]) -> list[dict[str, Any]]:
    """Return one entry per image that has a flag or is probably mislabelled."""
    entries: dict[int, dict[str, Any]] = {
        row: {"reason": reason} for row, reason in dataset.flags.items()
    }
    for finding in findings:
        if finding.kind == "mislabeled":
            for row in finding.rows:
                reason = " ".join(filter(None, (finding.message, dataset.flags.get(row))))
                entries[row] = {"reason": reason, "suggested_person": finding.suggested_person}
    return [
        {"path": _get_path(dataset, row), "person": dataset.names[row], **entries[row]}
        for row in sorted(entries)
    ]


def _print_summary(dataset: Dataset, findings: list[Finding]) -> None:
    click.echo(f"{dataset.describe()}. {dataset.describe_source()}.")
    for name, image_count in dataset.people.items():
        click.echo(f"{image_count:6}  {name}")
    for field, counts in dataset.metadata_counts.items():
        values = [f"{value} ({count:,})" for value, count in counts.items()]
        if len(values) > _MAX_PRINTED_VALUES:
            values[_MAX_PRINTED_VALUES:] = [f"and {len(values) - _MAX_PRINTED_VALUES:,} more"]
        click.echo(f"Metadata: {field}: {', '.join(values)}")
    click.echo(f"Default split: {SplitProtocol().describe(dataset)}.")
    for skipped in dataset.skipped:
        click.echo(f"Left out: {skipped.path}: {skipped.reason}")
    explained_rows = {row for f in findings if f.kind == "near-duplicate" for row in f.rows}
    for row, reason in dataset.flags.items():
        if row not in explained_rows:
            click.echo(f"Flagged: {_get_path(dataset, row)}: {reason}")
    for finding in findings:
        paths = [_get_path(dataset, row) for row in finding.rows[:4]]
        listed = ", ".join(paths) + ", …" * (len(finding.rows) > len(paths))
        click.echo(f"{FINDING_TITLES[finding.kind]}: {listed}: {finding.message}")


@click.command()
@options.optional_dataset
@options.create_setting_flag(SETTINGS["finder"])
@options.import_flags
@options.runtime_flags
@click.option(
    "--health/--no-health",
    default=True,
    show_default=True,
    help="Compare the faces to find mislabelled images and split or mixed people.",
)
@options.json_flag
def inspect(
    source: Path | None,
    finder: str | None,
    label_pattern: str | None,
    label_column: str | None,
    health: bool,
    as_json: bool,
) -> None:
    """Show a dataset's people and metadata, what was left out, and probable faults."""
    feature_cache = FeatureCache()
    with show_progress():
        dataset = load_dataset(
            source,
            finder or "auto",
            label_pattern=label_pattern,
            label_column=label_column,
            cache=feature_cache,
        )
        health &= dataset.has_images
        findings = check_dataset_health(dataset, feature_cache) if health else []
    for note in dataset.notes:
        print_notice(note)
    if not as_json:
        _print_summary(dataset, findings)
        return
    print_json(
        {
            "people": dataset.people,
            "metadata": dataset.metadata_counts,
            "skipped": list(map(asdict, dataset.skipped)),
            "flagged": _list_flagged(dataset, findings),
            "health": [finding.as_dict(dataset) for finding in findings] if health else None,
            "layout": dataset.layout,
            "finder": dataset.alignment.finder,
            "fingerprint": dataset.fingerprint,
        }
    )


@click.command()
@click.option("--clear", is_flag=True, help="Delete it.")
def cache(clear: bool) -> None:
    """Show or clear the cache of face positions in large datasets."""
    if clear:
        clear_cache()
    click.echo(describe_cache())
