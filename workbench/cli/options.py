"""Arguments and flags that several commands share. Recipe flags derive from `SETTINGS`."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import click

from workbench.cli.output import print_notice
from workbench.cli.runtime_options import add_runtime_flags
from workbench.datasets.dataset import Dataset
from workbench.datasets.splits import SPLIT_KINDS, SplitProtocol
from workbench.evaluation.experiments.captions import get_import_notices
from workbench.evaluation.experiments.commands import get_flag
from workbench.evaluation.recipe_sets import apply_settings, get_recipe_notices
from workbench.features.cache import FeatureCache
from workbench.methods.parameters import Parameter, format_value
from workbench.recognition.loading import load_source
from workbench.recognition.recipe import PRESETS, SETTINGS, Recipe
from workbench.recognition.resolution import resolve_recipe
from workbench.reporting.figure_options import WIDTHS, FigureOptions
from workbench.utils.shell import expand_wildcards

type Decorator = Callable[[Any], Any]
type Flags = Mapping[str, Any]

PATH = click.Path(path_type=Path)


def combine_decorators(*decorators: Decorator) -> Decorator:
    def decorate_command(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate_command


def create_setting_flag(setting: Parameter) -> Decorator:
    """Return an option whose text is parsed later, when plug-ins have extended the choices."""
    flag = get_flag(setting.name)
    help_text = f"{setting.help} [default: {format_value(setting.default)}]"
    if setting.kind is bool:
        return click.option(
            f"{flag}/{get_flag(f'no_{setting.name}')}", default=None, help=help_text
        )
    metavar = "|".join(setting.choices or [{int: "N", str: "WxH"}.get(setting.kind, "X")])
    return click.option(flag, metavar=metavar, help=help_text)


json_flag = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
optional_dataset = click.argument("source", metavar="[DATASET]", required=False, type=PATH)
path_list = partial(click.argument, nargs=-1, type=PATH, callback=expand_wildcards)
paths_argument = path_list("paths", metavar="PATH...", required=True)
tune_flag = click.option(
    "--tune", is_flag=True, help="Choose the kernel and parameters on the training images."
)
runtime_flags = partial(add_runtime_flags, entry_points=True)
import_flags = combine_decorators(
    click.option(
        "--label-pattern", metavar="REGEX", help="Selects the person in each relative path."
    ),
    click.option("--label-column", metavar="NAME", help="The list column that names the person."),
)
recipe_flags = combine_decorators(
    click.option("--recipe", type=PATH, metavar="FILE", help="Start from a saved recipe."),
    click.option("--preset", type=click.Choice(list(PRESETS)), help="Start from a preset."),
    *map(create_setting_flag, SETTINGS.values()),
)
split_flags = combine_decorators(
    click.option(
        "--split",
        type=click.Choice(list(SPLIT_KINDS)),
        help="[default: given if the dataset has its own split, else random]",
    ),
    click.option("--train-per-person", type=int, metavar="N", help="[default: half, up to 5]"),
    click.option("--repeats", type=int, metavar="R", help=f"[default: {SplitProtocol.repeats}]"),
    click.option("--folds", type=int, metavar="K", help=f"[default: {SplitProtocol.folds}]"),
    *(
        click.option(
            f"--{side}-where",
            multiple=True,
            metavar="FIELD=V[,V]",
            help=f"{side.title()} on the images with this metadata. [default: the other images]",
        )
        for side in ("train", "test")
    ),
    click.option("--group-by", metavar="FIELD", help="Report the results per value of a field."),
)
report_flags = combine_decorators(
    click.option("--out", type=PATH, metavar="DIR", help="Write figures, tables and report.html."),
    click.option(
        "--figure-width", type=click.Choice(list(WIDTHS)), default="page", show_default=True
    ),
    click.option("--no-title", is_flag=True, help="Omit the title of each figure."),
    click.option("--no-caption", is_flag=True, help="Omit the caption of each figure."),
    click.option("--greyscale", "--grayscale", "grayscale", is_flag=True, help="Use no colour."),
)


def get_given_settings(flags: Flags) -> dict[str, Any]:
    """Return the parsed value of each recipe flag that was given."""
    given = {name: flags[name] for name in SETTINGS if flags.get(name) is not None}
    return {
        name: SETTINGS[name].parse_value(value) if isinstance(value, str) else value
        for name, value in given.items()
    }


def get_initial_recipe(flags: Flags) -> Recipe | None:
    """Return the recipe that --recipe or --preset names, if one does."""
    if flags.get("recipe") and flags.get("preset"):
        raise click.UsageError("Give --recipe or --preset, not both.")
    if flags.get("recipe"):
        return Recipe.load(flags["recipe"])
    return PRESETS[flags["preset"]][1] if flags.get("preset") else None


def create_figure_options(flags: Flags) -> FigureOptions:
    return FigureOptions(
        flags["figure_width"], not flags["no_title"], not flags["no_caption"], flags["grayscale"]
    )


def _load_source(
    source: Path | None, flags: Flags, finder: str, **arguments: Any
) -> tuple[Dataset, Recipe | None]:
    label_options = {name: flags.get(name) for name in ("label_pattern", "label_column")}
    dataset, stored_recipe = load_source(source, finder, **label_options, **arguments)
    for notice in get_import_notices(dataset):
        print_notice(notice)
    return dataset, stored_recipe


def open_dataset(source: Path | None, flags: Flags, cache: FeatureCache | None = None) -> Dataset:
    """Load `source` with the finder and import flags, and print its notices."""
    finder = get_given_settings(flags).get("finder", "auto")
    return _load_source(source, flags, finder, cache=cache)[0]


def open_dataset_and_recipe(
    source: Path | None, flags: Flags, cache: FeatureCache | None = None, is_training: bool = False
) -> tuple[Dataset, Recipe]:
    """Load `source`, and apply the recipe flags to the named, stored or default recipe.

    The recipe can still have "auto" features. With `is_training`, a dataset too large to train on
    is refused before its images are read.
    """
    initial, settings = get_initial_recipe(flags), get_given_settings(flags)
    recipe = apply_settings(initial or Recipe(), settings)
    dataset, stored = _load_source(
        source, flags, recipe.finder, cache=cache, training_recipe=recipe if is_training else None
    )
    recipe = apply_settings(initial or stored or Recipe(), settings)
    resolve_recipe(recipe, dataset)  # Attempts the download whose failure the notice reports.
    for notice in get_recipe_notices([recipe], dataset, settings):
        print_notice(notice)
    return dataset, recipe
