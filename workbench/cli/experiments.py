"""The commands that measure accuracy and verification error."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from workbench.cli import options
from workbench.cli.output import print_json, print_notice, print_report, show_progress
from workbench.datasets.sample import load_sample_dataset
from workbench.datasets.splits import SplitProtocol
from workbench.evaluation.experiments.arguments import (
    ConflictingOptionsError,
    get_option_names,
    run_arguments,
)
from workbench.evaluation.experiments.commands import format_request_command
from workbench.evaluation.experiments.execution import compute_report
from workbench.evaluation.experiments.experiment_result import ExperimentResult
from workbench.evaluation.experiments.request import CURVES, DEFAULT_FAR, METRICS, PAPERS, Request
from workbench.evaluation.recipe_sets import PAPER_VARIANT
from workbench.features.cache import FeatureCache
from workbench.recognition.recipe import SETTINGS, Recipe
from workbench.reporting.export import check_report_directory
from workbench.reporting.tables import format_table
from workbench.utils.file_kinds import check_output_path

_experiment_flags = options.combine_decorators(
    options.split_flags,
    options.recipe_flags,
    options.import_flags,
    options.runtime_flags,
    options.report_flags,
    options.json_flag,
)
_datasets_argument = options.path_list("sources", metavar="[DATASET]...")
_scores_flag = click.option(
    "--scores", type=options.PATH, metavar="FILE", help="Write every score to this CSV file."
)
_pairs_flag = click.option(
    "--pairs", type=options.PATH, metavar="FILE", help="Verify the pairs of an LFW pairs.txt."
)
_single_variant_flag = click.option(
    "--variant", metavar="SETTINGS", help="The recipe, as method=kdcv,kernel=poly or FILE.json."
)


def _create_variant_flag(default: str) -> options.Decorator:
    return click.option(
        "--variant",
        multiple=True,
        metavar="SETTINGS",
        help="A recipe, as method=kdcv,kernel=poly or FILE.json; or papers, for the five methods "
        f"as their papers define them. [default: {default}]",
    )


def _run_experiment(
    kind: str, flags: options.Flags, default_variant: str | None = None
) -> ExperimentResult:
    """Run the request that `flags` describe, and print its notices."""
    if (variant := flags["variant"]) == PAPER_VARIANT:
        raise click.UsageError(f"--variant must be one recipe here; {variant} names five.")
    given = {name: flags[name] for name in get_option_names(kind) if flags.get(name, ()) != ()}
    sources: Sequence[Path | None] = flags.get("sources") or [flags.get("source")]
    base, given = options.get_initial_recipe(flags), given | options.get_given_settings(flags)
    try:
        with show_progress():
            result = run_arguments(
                kind, sources, variant or default_variant, given, base, print_notice
            )
    except ConflictingOptionsError as error:
        raise click.UsageError(str(error)) from error
    for entry in result.results:
        if error_text := entry.get("error"):
            print_notice(f"{entry['title']} failed: {error_text}")
    return result


def _write_report(result: ExperimentResult, flags: options.Flags) -> None:
    if directory := flags["out"]:
        command = format_request_command(result.request, result.dataset) if result.dataset else ""
        figure_options = options.create_figure_options(flags)
        with show_progress():
            result.write_directory(directory, command, figure_options)
        print_notice(f"Wrote {directory / 'report.html'}, with its figures and tables.")


def _deliver_report(result: ExperimentResult, flags: options.Flags) -> None:
    print_report(result.report, flags["as_json"])
    _write_report(result, flags)


@click.command("evaluate")
@options.optional_dataset
@_single_variant_flag
@_pairs_flag
@_scores_flag
@options.tune_flag
@_experiment_flags
def run_evaluate_command(**flags: Any) -> None:
    """Measure accuracy and EER on held-out images. With no DATASET, on the sample database."""
    result = _run_experiment("compare", flags).flatten_data()
    caption, *notes = result.text
    for note in notes:
        print_notice(note)
    if flags["as_json"]:
        print_json(result.data)
    else:
        table = result.tables[0]
        _, accuracy, correct_count, tested_count, *_ = table.rows[0]
        parts = [f"{accuracy.mean:.2f}%" + f" ± {result.std:.2f}" * (accuracy.std is not None)]
        parts.append(f"{correct_count:,} of {tested_count:,} correct")
        if result.eer is not None:
            parts += [f"EER {result.eer:.2f}%", f"AUC {100 * result.auc:.2f}%"]
        click.echo("  ".join(parts))
        if result.groups:
            click.echo(format_table(result.tables[1], "txt"), nl=False)
        click.echo(caption)
    _write_report(result, flags)


@click.command("compare")
@_datasets_argument
@_create_variant_flag(PAPER_VARIANT)
@click.option("--curve", type=click.Choice(list(CURVES)), default="rank", show_default=True)
@_pairs_flag
@_scores_flag
@options.tune_flag
@_experiment_flags
def run_compare_command(**flags: Any) -> None:
    """Compare recipes on shared splits, with paired tests. Other flags apply to every variant."""
    _deliver_report(_run_experiment("compare", flags, PAPER_VARIANT), flags)


@click.command("verify")
@_datasets_argument
@_create_variant_flag(PAPER_VARIANT)
@click.option(
    "--far",
    type=float,
    default=DEFAULT_FAR,
    show_default=True,
    metavar="X",
    help="The false accept rate, as a fraction, at which TAR and DIR are reported.",
)
@click.option(
    "--development-where",
    multiple=True,
    metavar="FIELD=V[,V]",
    help="Set the threshold on the images with this metadata, and test it on the others. "
    "[default: a given split's validation partition]",
)
@click.option(
    "--normalize-scores", is_flag=True, help="Standardise each probe's scores over the people."
)
@_scores_flag
@options.tune_flag
@_experiment_flags
def run_verify_command(**flags: Any) -> None:
    """Measure EER, AUC, TAR and open-set DIR from each method's own scores."""
    default_variant = None if flags["method"] or flags["recipe"] else PAPER_VARIANT
    _deliver_report(_run_experiment("verify", flags, default_variant), flags)


@click.command("sweep")
@options.optional_dataset
@click.option(
    "--parameter",
    multiple=True,
    metavar="NAME=V,V...",
    help="A recipe setting, a plug-in's parameter or train_per_person, and its values.",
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
    if len(flags["parameter"] + flags["perturbation"]) != 1:
        raise click.UsageError("Give one --parameter NAME=V,V or one --perturbation KIND=V,V.")
    flags |= {name: flags[name][0] for name in ("parameter", "perturbation") if flags[name]}
    _deliver_report(_run_experiment("sweep", flags), flags)


@click.command("tune")
@options.optional_dataset
@click.option("-o", "--output", type=options.PATH, metavar="FILE", help="Save the chosen recipe.")
@click.option("--fold", type=int, metavar="N", help="The split to tune on. [default: 1]")
@_single_variant_flag
@_experiment_flags
def run_tune_command(output: Path | None, **flags: Any) -> None:
    """Show auto-tune's grid of accuracies on the training images of one split."""
    if output:
        check_output_path(output, "recipe")
    result = _run_experiment("tune", flags)
    if output:
        Recipe(**result.data["recipe"]).save(output)
    _deliver_report(result, flags)


@click.command("reproduce")
@click.argument("paper", type=click.Choice(list(PAPERS)))
@options.create_setting_flag(SETTINGS["seed"])
@options.runtime_flags
@options.report_flags
@options.json_flag
def run_reproduce_command(paper: str, **flags: Any) -> None:
    """Rerun a paper's experiments on ORL, beside its published values."""
    if flags["out"]:
        check_report_directory(flags["out"])
    protocol = SplitProtocol(**options.get_given_settings(flags))
    request, dataset = Request("reproduce", protocol=protocol, paper=paper), load_sample_dataset()
    with show_progress():
        report = compute_report(request, dataset, FeatureCache())
    _deliver_report(ExperimentResult(request, report, [dataset], []), flags)
