"""The command that groups unlabelled faces."""

from dataclasses import asdict
from pathlib import Path

import click

from workbench.app.photo_clusters import cluster_photos
from workbench.cli import options
from workbench.cli.output import print_json, print_notice, show_progress
from workbench.datasets.export import write_person_directories
from workbench.features.cache import FeatureCache
from workbench.utils.errors import WorkbenchError
from workbench.utils.text import format_count


@click.command("cluster")
@options.paths_argument
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    metavar="DIRECTORY",
    help="Write a new dataset here, with one directory of faces per cluster.",
)
@click.option(
    "--min-size",
    type=click.IntRange(1),
    default=1,
    show_default=True,
    metavar="N",
    help="Omit the clusters with fewer faces.",
)
@options.runtime_flags
@options.json_flag
def cluster_files(
    paths: tuple[Path, ...], output: Path | None, min_size: int, as_json: bool
) -> None:
    """Group the faces in unlabelled photos by person."""
    if output and output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise WorkbenchError(f"--output {output} must be a new or empty directory.")
    with show_progress():
        result = cluster_photos(paths, FeatureCache())
        names = [
            result.get_default_name(index) if len(cluster) >= min_size else None
            for index, cluster in enumerate(result.clusters)
        ]
        if output:
            write_person_directories(result.create_dataset(names), output)
    for notice in result.notices:
        print_notice(notice)
    if result.skipped:
        first = result.skipped[0]
        print_notice(
            f"Left out {format_count(len(result.skipped), 'file')}, such as {first.path} "
            f"({first.reason})."
        )
    kept = {name: cluster for name, cluster in zip(names, result.clusters, strict=True) if name}
    if as_json:
        print_json(
            {
                "clusters": [[face.as_dict() for face in each] for each in kept.values()],
                "too_small": [face.as_dict() for face in result.small_faces],
                "skipped": list(map(asdict, result.skipped)),
            }
        )
        return
    if result.small_faces:
        kept["Too small"] = result.small_faces
    for name, cluster in kept.items():
        click.echo(f"{name}: {format_count(len(cluster), 'face')}")
        for item in cluster:
            click.echo(f"  {item.path} at {','.join(map(str, item.box))}")
