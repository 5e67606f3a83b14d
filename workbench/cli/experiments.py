"""The commands that measure accuracy and verification error."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from workbench.cli import options
from workbench.cli.output import print_json, print_notice, print_report, show_progress
from workbench.datasets.dataset import Dataset
from workbench.datasets.sample import load_sample_dataset
from workbench.datasets.splits import SplitProtocol
from workbench.evaluation import recipe_sets
from workbench.evaluation.experiments import commands
from workbench.evaluation.experiments.captions import add_tuning_context
from workbench.evaluation.experiments.comparison import CURVES, Comparison
from workbench.evaluation.experiments.experiment import (
    SPLIT_OPTIONS,
    Experiment,
    create_protocol,
    flatten_single_result,
)
from workbench.evaluation.experiments.pair_file import read_pair_file
from workbench.evaluation.experiments.pairs import PairVerification
from workbench.evaluation.experiments.papers import PAPERS, Reproduction
from workbench.evaluation.experiments.score_export import (
    ScoredExperiment,
    check_scores_path,
    export_scores,
)
from workbench.evaluation.experiments.sweeps import METRICS, Sweep, get_default_values, parse_values
from workbench.evaluation.experiments.verification import (
    DEFAULT_FAR,
    OPEN_SET_SUFFIX,
    Verification,
    check_far,
)
from workbench.evaluation.perturbations import PERTURBATIONS
from workbench.evaluation.tuning import search_grid
from workbench.features.cache import FeatureCache
from workbench.recognition.recipe import SETTINGS, Recipe
from workbench.reporting.export import (
    TABLE_FORMATS,
    check_report_directory,
    create_file_stem,
    write_report_directory,
)
from workbench.reporting.report import Report
from workbench.reporting.tables import format_table
from workbench.utils.errors import WorkbenchError
from workbench.utils.file_kinds import check_output_path
from workbench.utils.progress import get_final_result

type _ExperimentFactory = Callable[[tuple[Recipe, ...], SplitProtocol], Experiment]

_experiment_flags = options.combine_decorators(
    options.optional_dataset,
    options.split_flags,
    options.recipe_flags,
    options.import_flags,
    options.runtime_flags,
    options.report_flags,
    options.json_flag,
)
_scores_flag = click.option(
    "--scores", type=options.PATH, metavar="FILE", help="Write every score to this CSV file."
)
_pairs_flag = click.option(
    "--pairs", type=options.PATH, metavar="FILE", help="Verify the pairs of an LFW pairs.txt."
)


def _create_variant_flag(default: str) -> options.Decorator:
    return click.option(
        "--variant",
        "variants",
        multiple=True,
        metavar="SETTINGS",
        help="A recipe, as method=kdcv,kernel=poly or FILE.json; or papers, for the five methods "
        f"as their papers define them. [default: {default}]",
    )


@dataclass(frozen=True)
class _Outcome:
    report: Report
    dataset: Dataset
    command: str


def _check_not_input(flag: str, output_paths: Iterable[Path], flags: options.Flags) -> None:
    """A list of images or pairs has the same kind as a table, so only its path protects it."""
    inputs = [path for name in ("source", "pairs") if (path := flags.get(name)) and path.is_file()]
    for output_path in output_paths:
        if output_path.is_file() and any(map(output_path.samefile, inputs)):
            raise WorkbenchError(
                f"{flag} would replace the input file {output_path}; choose another output name."
            )


def _check_outputs(flags: options.Flags) -> None:
    if flags["out"]:
        check_report_directory(flags["out"])
    if path := flags.get("scores"):
        check_scores_path(path)
        _check_not_input("--scores", (path, path.with_stem(path.stem + OPEN_SET_SUFFIX)), flags)


def _write_report(outcome: _Outcome, flags: options.Flags) -> None:
    if directory := flags["out"]:
        stems = {create_file_stem(table.title) for table in outcome.report.tables}
        paths = (path for stem in stems for path in directory.glob(f"{stem}[._]*"))
        _check_not_input(
            "--out", (path for path in paths if path.suffix[1:] in TABLE_FORMATS), flags
        )
        figure_options = options.create_figure_options(flags)
        with show_progress():
            write_report_directory(
                directory, outcome.report, outcome.dataset, outcome.command, figure_options
            )
        print_notice(f"Wrote {directory / 'report.html'}, with its figures and tables.")


def _deliver_report(outcome: _Outcome, flags: options.Flags) -> None:
    print_report(outcome.report, flags["as_json"])
    _write_report(outcome, flags)


def _run_experiment(
    flags: options.Flags, create_experiment: _ExperimentFactory, has_five_methods: bool = False
) -> _Outcome:
    """Load the dataset, derive the recipes and the protocol from `flags`, and run."""
    _check_outputs(flags)
    settings, cache = options.get_given_settings(flags), FeatureCache()

    def create_recipes(base: Recipe) -> list[Recipe]:
        if variants := flags.get("variants"):
            return recipe_sets.parse_variants(variants, base, settings)
        if has_five_methods:
            return recipe_sets.create_default_variants(base, settings)
        return [recipe_sets.apply_settings(base, settings)]

    create_protocol(flags, 0)  # Refuses bad flags before the dataset is read.
    create_recipes(options.get_initial_recipe(flags) or Recipe())
    with show_progress():
        dataset, base = options.open_dataset_and_base_recipe(flags["source"], flags, cache)
        shared, recipes = recipe_sets.apply_settings(base, settings), create_recipes(base)
        recipe_sets.check_shared_finder(recipes, shared.finder)
        protocol = create_protocol(flags, shared.seed)
        experiment = create_experiment(tuple(dict.fromkeys(recipes)), protocol)
        options.print_unused_split_flags(flags, protocol.resolve_kind(dataset))
        if protocol.group_by and not commands.uses_groups(experiment, dataset):
            print_notice("Only evaluate and compare report results for each value of --group-by.")
        if flags.get("scores") and isinstance(experiment, ScoredExperiment):
            report = export_scores(experiment, flags["scores"], dataset, cache)
        else:
            report = get_final_result(experiment.run(dataset, cache))()
    options.print_recipe_notices(recipes, dataset, flags)
    for entry in report.data["results"]:
        if error := entry.get("error"):
            print_notice(f"{entry['title']} failed: {error}")
    command = commands.format_experiment_command(experiment, dataset, flags["source"])
    return _Outcome(report, dataset, command)


def _create_comparison_factory(flags: options.Flags) -> _ExperimentFactory:
    curve = flags.get("curve", "rank")
    if not flags["pairs"]:
        return lambda recipes, protocol: Comparison(recipes, protocol, curve, flags["tune"])
    conflicts = [name for name in (*SPLIT_OPTIONS, "tune") if flags[name]]
    if conflicts := conflicts + ["curve"] * (curve != "rank"):
        raise click.UsageError(
            f"--pairs defines the protocol; omit {commands.get_flag(conflicts[0])}."
        )
    pair_list = read_pair_file(flags["pairs"])
    return lambda recipes, protocol: PairVerification(recipes, pair_list)


@click.command("evaluate")
@_pairs_flag
@_scores_flag
@options.tune_flag
@_experiment_flags
def run_evaluate_command(**flags: Any) -> None:
    """Measure accuracy and EER on held-out images. With no DATASET, on the sample database."""
    outcome = _run_experiment(flags, _create_comparison_factory(flags))
    result, (caption, *notes) = flatten_single_result(outcome.report), outcome.report.text
    for note in notes:
        print_notice(note)
    if flags["as_json"]:
        print_json(result)
    else:
        click.echo(_format_result_line(result))
        if "groups" in result:
            click.echo(format_table(outcome.report.tables[1], "txt"), nl=False)
        click.echo(caption)
    _write_report(outcome, flags)


def _format_result_line(result: dict[str, Any]) -> str:
    is_leave_one_out = result.get("protocol", {}).get("kind") == "leave-one-out"
    has_std = len(result["accuracies"]) > 1 and not is_leave_one_out
    parts = [f"{result['accuracy']:.2f}%" + (f" ± {result['std']:.2f}" if has_std else "")]
    if "correct" in result:
        parts.append(f"{result['correct']:,} of {result['tested']:,} correct")
    if result["eer"] is not None:
        parts += [f"EER {result['eer']:.2f}%", f"AUC {100 * result['auc']:.2f}%"]
    return "  ".join(parts)


@click.command("compare")
@_create_variant_flag("papers")
@click.option("--curve", type=click.Choice(list(CURVES)), default="rank", show_default=True)
@_pairs_flag
@_scores_flag
@options.tune_flag
@_experiment_flags
def run_compare_command(**flags: Any) -> None:
    """Compare recipes on shared splits, with a paired test. Other flags apply to every variant."""
    factory = _create_comparison_factory(flags)
    _deliver_report(_run_experiment(flags, factory, has_five_methods=True), flags)


@click.command("verify")
@_create_variant_flag("papers")
@click.option(
    "--far",
    type=float,
    default=DEFAULT_FAR,
    show_default=True,
    metavar="X",
    help="The false accept rate, as a fraction, at which TAR and DIR are reported.",
)
@_scores_flag
@options.tune_flag
@_experiment_flags
def run_verify_command(**flags: Any) -> None:
    """Measure EER, AUC, TAR and open-set DIR from each method's own scores."""
    check_far(flags["far"])

    def create_verification(recipes: tuple[Recipe, ...], protocol: SplitProtocol) -> Experiment:
        return Verification(recipes, protocol, flags["far"], flags["tune"])

    has_five_methods = not (flags["method"] or flags["recipe"])
    _deliver_report(_run_experiment(flags, create_verification, has_five_methods), flags)


def _parse_sweep_flags(flags: options.Flags) -> tuple[str, tuple[Any, ...]]:
    arguments = [*flags["parameter"], *flags["perturbation"]]
    if len(arguments) != 1:
        raise click.UsageError("Give one --parameter NAME=V,V or one --perturbation KIND=V,V.")
    name, separator, text = arguments[0].partition("=")
    variable = name.strip().replace("-", "_")
    if flags["perturbation"] and variable not in PERTURBATIONS:
        raise WorkbenchError(
            f"--perturbation must be one of {', '.join(PERTURBATIONS)}; got {name!r}."
        )
    return variable, parse_values(variable, text) if separator else get_default_values(variable)


@click.command("sweep")
@click.option(
    "--parameter",
    multiple=True,
    metavar="NAME=V,V...",
    help="A recipe setting or train_per_person, and its values.",
)
@click.option(
    "--perturbation",
    multiple=True,
    metavar="KIND=V,V...",
    help="Degrade the test images: noise (σ in grey levels), blur (σ in pixels), occlusion "
    "(fraction of the area), resolution (fraction of the width) or shift (pixels).",
)
@click.option("--metric", type=click.Choice(list(METRICS)), default="accuracy", show_default=True)
@_create_variant_flag("the recipe of the other flags")
@_experiment_flags
def run_sweep_command(**flags: Any) -> None:
    """Plot accuracy or EER against a parameter or a perturbation, with one curve per variant."""
    variable, values = _parse_sweep_flags(flags)

    def create_sweep(recipes: tuple[Recipe, ...], protocol: SplitProtocol) -> Experiment:
        return Sweep(recipes, protocol, variable, values, flags["metric"])

    _deliver_report(_run_experiment(flags, create_sweep), flags)


@click.command("tune")
@click.option("-o", "--output", type=options.PATH, metavar="FILE", help="Save the chosen recipe.")
@_experiment_flags
def run_tune_command(**flags: Any) -> None:
    """Show auto-tune's grid of accuracies on the training images of the first split."""
    _check_outputs(flags)
    if output := flags["output"]:
        check_output_path(output, "recipe")
    cache = FeatureCache()
    with show_progress():
        dataset, recipe = options.open_dataset_and_recipe(flags["source"], flags, cache)
        protocol = create_protocol(flags, recipe.seed)
        rows = protocol.create_splits(dataset)[0].train
        result = get_final_result(search_grid(dataset, recipe, rows, cache))
    if output and result.selected_recipe:
        result.selected_recipe.save(output)
    command = commands.format_tune_command(dataset, recipe, protocol, flags["source"])
    report = add_tuning_context(result.create_report(), dataset, protocol, result.initial_recipe)
    _deliver_report(_Outcome(report, dataset, command), flags)


@click.command("reproduce")
@click.argument("paper", type=click.Choice(list(PAPERS)))
@options.create_setting_flag(SETTINGS["seed"])
@options.runtime_flags
@options.report_flags
@options.json_flag
def run_reproduce_command(paper: str, **flags: Any) -> None:
    """Rerun a paper's experiments on ORL, beside its published values."""
    _check_outputs(flags)
    experiment = Reproduction(paper, options.get_given_settings(flags).get("seed", 0))
    with show_progress():
        dataset = load_sample_dataset()
        report = get_final_result(experiment.run(dataset))()
    command = commands.format_experiment_command(experiment, dataset)
    _deliver_report(_Outcome(report, dataset, command), flags)
