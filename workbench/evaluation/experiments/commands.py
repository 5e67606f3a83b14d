"""The command line that reproduces what was done in the window.

`source` overrides `dataset.origin`, for a dataset that has been saved as a model.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.datasets.dataset import Dataset
from workbench.datasets.splits import SplitProtocol, format_conditions
from workbench.evaluation.experiments.request import KIND_OPTIONS, Request
from workbench.evaluation.perturbations import PERTURBATIONS
from workbench.evaluation.recipe_sets import (
    PAPER_VARIANT,
    apply_settings,
    create_default_variants,
)
from workbench.evaluation.sweep_variables import format_values
from workbench.features.embedding import get_embedding_model
from workbench.methods.parameters import format_value
from workbench.recognition.plugins import get_loaded_plugin_paths
from workbench.recognition.recipe import GENERAL_SETTINGS, Recipe
from workbench.storage.model_file import is_model_file
from workbench.utils.errors import WorkbenchError
from workbench.utils.shell import format_command


def get_flag(setting: str) -> str:
    return "--" + setting.replace("_", "-")


def format_command_line(*words: str) -> str:
    return format_command(["face-workbench", *words])


def _get_runtime_arguments() -> list[str]:
    """Return the flags for the plug-in files and the embedding model of this process."""
    words = [word for path in get_loaded_plugin_paths() for word in ("--plugin", str(path))]
    if network_path := get_embedding_model():
        words += ["--embedding-model", str(network_path.absolute())]
    return words


def _get_setting_arguments(settings: Mapping[str, Any]) -> list[str]:
    words = []
    for name, value in settings.items():
        if isinstance(value, bool):
            words.append(get_flag(name if value else f"no_{name}"))
        elif isinstance(value, tuple):
            words += [word for text in format_conditions(value) for word in (get_flag(name), text)]
        else:
            words += [get_flag(name), format_value(value)]
    return words


def _get_protocol_arguments(dataset: Dataset, protocol: SplitProtocol) -> list[str]:
    kind = protocol.resolve_kind(dataset)
    is_implied = kind != "given" and kind in ("metadata", SplitProtocol().resolve_kind(dataset))
    settings = {
        "split": not is_implied and kind,
        "train_per_person": kind in ("random", "first") and protocol.train_per_person,
        "repeats": kind == "random" and protocol.repeats,
        "folds": kind == "k-fold" and protocol.folds,
    } | {name: getattr(protocol, name) for name in ("train_where", "test_where", "group_by")}
    return _get_setting_arguments({name: value for name, value in settings.items() if value})


def _has_flags(recipe: Recipe) -> bool:
    """Return whether flags give every setting of `recipe`; a plug-in's parameters have none."""
    return not recipe.code_hashes or recipe.get_changes().keys() <= GENERAL_SETTINGS.keys()


def _get_variant_arguments(recipes: Sequence[Recipe], seed: int, has_default: bool) -> list[str]:
    """Return flags for the shared settings, and a --variant per recipe unless they are implied."""
    first = recipes[0]
    if len(recipes) == 1 and first.seed == seed and not has_default and _has_flags(first):
        return _get_setting_arguments(first.get_changes())
    shared = {
        name: value
        for name, value in first.get_changes().items()
        if name in GENERAL_SETTINGS.keys() - {"method", "seed"}
        and all(getattr(recipe, name) == value for recipe in recipes)
    } | ({"seed": seed} if seed else {})
    words = _get_setting_arguments(shared)
    if list(recipes) == create_default_variants(Recipe(), shared):
        return words if has_default else [*words, "--variant", PAPER_VARIANT]
    for recipe in recipes:
        implied = apply_settings(Recipe(), shared | {"method": recipe.method}).as_dict()
        settings = [
            f"{name}={format_value(value)}"
            for name, value in recipe.as_dict().items()
            if value != implied[name]
        ]
        words += ["--variant", ",".join([recipe.method, *settings])]
    return words


def _format_dataset_command(name: str, dataset: Dataset, source: Path | None, *words: str) -> str:
    source_words = []
    if (path := source or dataset.origin) and is_model_file(path):
        # Without the preset, the flags would modify the model's stored recipe.
        source_words = [str(path.absolute()), *["--preset", "default"] * (name != "inspect")]
    elif path:
        source_words = [str(path.absolute()), *dataset.import_options.as_arguments()]
    elif not dataset.is_sample:
        raise WorkbenchError("The faces have been edited; save them as a model first.")
    return format_command_line(name, *source_words, *words, *_get_runtime_arguments())


def format_request_command(request: Request, dataset: Dataset, source: Path | None = None) -> str:
    name, recipes, protocol = request.kind, request.recipes, request.protocol
    if name == "reproduce":
        seed_words = ["--seed", str(protocol.seed)] if protocol.seed else []
        return format_command_line(name, request.paper, *seed_words)
    if pair_list := request.pair_list:
        seed, words = recipes[0].seed, ["--pairs", str(pair_list.path or pair_list.file_name)]
    else:
        protocol = protocol if request.uses_groups else replace(protocol, group_by=None)
        seed, words = protocol.seed, _get_protocol_arguments(dataset, protocol)
    command: str = name
    if name in ("compare", "pairs"):
        command = "evaluate" if len(recipes) == 1 and recipes[0].seed == seed else "compare"
    words += _get_variant_arguments(recipes, seed, has_default=command in ("compare", "verify"))
    options = {key: getattr(request, key) for key in KIND_OPTIONS[name]}
    words += _get_setting_arguments(
        {key: value for key, value in options.items() if value != Request.model_fields[key].default}
    )
    if name == "sweep":
        flag = "--perturbation" if request.variable in PERTURBATIONS else "--parameter"
        words += [flag, f"{request.variable}={','.join(format_values(request.values))}"]
    return _format_dataset_command(command, dataset, source, *words)


def format_compare_command(
    dataset: Dataset, recipes: tuple[Recipe, ...], protocol: SplitProtocol, source: Path | None
) -> str:
    return format_request_command(Request("compare", recipes, protocol), dataset, source)


def format_train_command(dataset: Dataset, recipe: Recipe, source: Path | None = None) -> str:
    if not _has_flags(recipe):
        raise WorkbenchError("No flag sets a plug-in's parameters; save the recipe for --recipe.")
    words = ["-o", "faces.fwm", *_get_setting_arguments(recipe.get_changes())]
    return _format_dataset_command("train", dataset, source, *words)


def format_inspect_command(
    dataset: Dataset, source: Path | None = None, finder: str = "auto"
) -> str:
    words = ["--finder", finder] if finder != "auto" else []
    return _format_dataset_command("inspect", dataset, source, *words)


def format_identify_command(model_path: Path, paths: Iterable[Path]) -> str:
    words = (str(path.absolute()) for path in (model_path, *paths))
    return format_command_line("identify", *words, *_get_runtime_arguments())
