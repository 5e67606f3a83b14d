"""The commands that create, edit and apply model files."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from workbench.app.identification import identify_files, write_results_csv
from workbench.cli import options
from workbench.cli.output import print_json, print_notice, show_progress
from workbench.datasets.dataset import Dataset
from workbench.datasets.names import normalize_name
from workbench.features.cache import FeatureCache
from workbench.recognition.curation.editing import expand_paths, load_new_faces
from workbench.recognition.recipe import SETTINGS
from workbench.recognition.recognizer import Recognizer, train_contents
from workbench.recognition.resolution import get_fallback_notice
from workbench.storage.contents import ModelContents
from workbench.storage.model_file import get_file_revision, is_model_file, read_model
from workbench.storage.transaction import create_loss_error, replace_contents
from workbench.utils.errors import WorkbenchError
from workbench.utils.file_kinds import check_output_path
from workbench.utils.locks import lock_file
from workbench.utils.text import format_count
from workbench.video.sources import VIDEO_SUFFIXES, VideoFile, is_video
lazy from workbench.app import annotation
lazy from workbench.evaluation.tuning import run_auto_tune
lazy from workbench.video.analysis import find_best_samples

model_argument = click.argument("model", type=options.PATH)


def _check_replacement(output: Path, dataset: Dataset) -> None:
    """Refuse, before training, a `dataset` that lacks people or added images of `output`."""
    if not (output.is_file() and output.stat().st_size):
        return
    try:
        stored = read_model(output)
    except WorkbenchError as error:
        raise WorkbenchError(f"{error} Give --force to replace it.") from error
    if lost_names := [name for name in stored.dataset.people if name not in dataset.people]:
        raise create_loss_error(stored, format_count(len(lost_names), "person"), lost_names)
    replace_contents(stored, ModelContents(dataset, {}))


@click.command("train")
@options.optional_dataset
@click.option("-o", "--output", required=True, type=options.PATH, metavar="MODEL")
@click.option("--force", is_flag=True, help="Replace MODEL even if images in it would be lost.")
@options.recipe_flags
@options.import_flags
@options.tune_flag
@options.runtime_flags
@options.json_flag
def train_model(
    source: Path | None, output: Path, force: bool, tune: bool, as_json: bool, **flags: Any
) -> None:
    """Train on all of a dataset, and save the model."""
    check_output_path(output, "model")
    cache = FeatureCache()
    # The lock covers the read too, because `source` can be the model that is replaced.
    with show_progress(), lock_file(output):
        dataset, recipe = options.open_dataset_and_recipe(source, flags, cache, is_training=True)
        if not force:
            _check_replacement(output, dataset)
        if tune and len(dataset.people) > 1:
            recipe, note = run_auto_tune(dataset, recipe, np.arange(len(dataset)), cache)
            print_notice(f"{recipe.title}: {note}.")
        contents = ModelContents(dataset, recipe.as_dict())
        if source and is_model_file(source):
            contents = replace(read_model(source), dataset=dataset, recipe=contents.recipe)
        recognizer = train_contents(contents, cache)
        recognizer.save(output, force=force)
    for notice in (*recognizer.notices, *(recognizer.model.notes if recognizer.model else ())):
        if notice != get_fallback_notice(recipe, dataset):
            print_notice(notice)
    if as_json:
        print_json(
            {
                "model": str(output),
                "recipe": recognizer.recipe.as_dict(),
                "people": dataset.people,
                "threshold": recognizer.threshold,
                "verifier": recognizer.verifier.similarity.title,
            }
        )
    else:
        click.echo(f"Saved {output}: {dataset.describe()}; {recognizer.recipe.describe()}.")


def _format_lines(entry: dict[str, Any]) -> Iterator[str]:
    for face in entry["faces"]:
        interval = f" from {face['start']:.1f} to {face['end']:.1f} s" if "start" in face else ""
        yield f"{entry['path']}: {face['name'] or 'unknown'} ({face['score']:.2f}){interval}"
    if not entry["faces"] and "error" not in entry:
        yield f"{entry['path']}: no face"


def _find_files(paths: Sequence[Path]) -> list[Path]:
    if not (files := expand_paths(paths, VIDEO_SUFFIXES)):
        raise WorkbenchError(f"There is no image or video in {', '.join(map(str, paths))}.")
    return files


@click.command("identify")
@model_argument
@options.paths_argument
@click.option("--csv", "csv_path", type=options.PATH, metavar="FILE", help="Write a table.")
@click.option(
    "--annotate",
    "output_directory",
    type=options.PATH,
    metavar="DIRECTORY",
    help="Write copies with boxes and names.",
)
@options.create_setting_flag(SETTINGS["false_accept"])
@options.runtime_flags
@options.json_flag
def identify_faces(
    model: Path,
    paths: tuple[Path, ...],
    csv_path: Path | None,
    output_directory: Path | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Name the faces in images, directories or videos."""
    files, settings = _find_files(paths), options.get_given_settings(flags)
    with show_progress():
        recognizer = Recognizer.load(model)
        if output_directory:
            annotation.create_output_directory(output_directory)
        if csv_path:
            check_output_path(csv_path, "txt" if csv_path.suffix == ".txt" else "csv")
        if settings:
            recognizer = recognizer.with_false_accept(settings["false_accept"])
        entries = [result.as_dict() for result in identify_files(recognizer, files)]
        errors = [entry["error"] for entry in entries if "error" in entry]
        if len(errors) == len(entries):
            raise WorkbenchError(errors[0])
        if csv_path:
            write_results_csv(csv_path, entries)
        if output_directory:
            annotation.write_annotated_copies(recognizer, entries, output_directory)
    for notice in (*recognizer.notices, *recognizer.aligner.get_notices(), *errors):
        print_notice(notice)
    if as_json:
        print_json(entries)
    else:
        click.echo("\n".join(line for entry in entries for line in _format_lines(entry)))


@click.group("people")
def people_commands() -> None:
    """Add, rename or remove people in a model file."""


def _edit_model(model: Path, edit: Callable[[Recognizer], Recognizer]) -> None:
    """Read, edit and write under one lock, so that concurrent edits all land."""
    if get_file_revision(model) is None:
        raise WorkbenchError(f"There is no model at {model}; create it with the train command.")
    with show_progress(), lock_file(model):
        recognizer = edit(Recognizer.load(model))
        recognizer.save(model)
    for notice in recognizer.notices:
        print_notice(notice)
    click.echo(f"Saved {model}: {recognizer.dataset.describe()}.")


@people_commands.command("add")
@model_argument
@click.argument("name")
@options.paths_argument
@options.runtime_flags
def add_person(model: Path, name: str, paths: tuple[Path, ...]) -> None:
    """Add images or videos of a new or known person."""
    name, files, cache = normalize_name(name), _find_files(paths), FeatureCache()
    videos = {path: partial(find_best_samples, VideoFile(path)) for path in files if is_video(path)}
    images = [path for path in files if path not in videos]
    readers = [(str(path), read_faces) for path, read_faces in videos.items()]

    def add_faces(recognizer: Recognizer) -> Recognizer:
        recognizer.seed_cache(cache)
        faces, messages = load_new_faces(recognizer.dataset, name, images, cache, readers)
        for message in messages:
            print_notice(message)
        return recognizer.with_faces(name, faces, cache)

    _edit_model(model, add_faces)


@people_commands.command("rename")
@model_argument
@click.argument("old")
@click.argument("new")
@options.runtime_flags
def rename_person(model: Path, old: str, new: str) -> None:
    """Rename a person; a name in use merges the two."""
    _edit_model(model, lambda recognizer: recognizer.renamed(old, new))


@people_commands.command("remove")
@model_argument
@click.argument("name")
@options.runtime_flags
def remove_person(model: Path, name: str) -> None:
    """Remove a person, leaving nothing of them in the file."""
    _edit_model(model, lambda recognizer: recognizer.without(name))
