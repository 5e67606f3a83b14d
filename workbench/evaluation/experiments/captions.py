"""The titles, captions and references that say how a result was produced."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from importlib.resources import files
from typing import Any

from workbench.datasets.dataset import Dataset
from workbench.datasets.supplied import describe_pixels
from workbench.features.embedding import get_embedding_extractor
from workbench.features.preprocessing import PREPROCESSOR_TITLES
from workbench.methods.parameters import KERNELS, format_value
from workbench.recognition.recipe import GENERAL_SETTINGS, Recipe
from workbench.recognition.resolution import requires_network
from workbench.utils.errors import WorkbenchError
from workbench.utils.text import format_count

_ALWAYS_NAMED = ("features", "mirror", "kernel")
_NOT_NAMED = ("method", "seed", "false_accept")
_INPUT_SETTINGS = ("features", "preprocess", "image_size", "normalize")


def _format_setting(recipe: Recipe, name: str, value: Any) -> str:
    match name:
        case "features":
            return f"{recipe.features_title} features"
        case "kernel":
            return f"{KERNELS[value] if recipe.kernel else value} kernel"
        case "preprocess":
            return "no preprocessing" if value == "none" else PREPROCESSOR_TITLES[value]
        case "mirror":
            return "mirror" if value else "no mirror"
        case "normalize":
            return "unit length" if value else "own length"
    return f"{name} {value:g}" if isinstance(value, float) else f"{name} {format_value(value)}"


def _get_phrases(recipe: Recipe, omitted: Collection[str] = ()) -> dict[str, str]:
    """Return a phrase for the features, the kernel and each setting that is not its default."""
    named = {*recipe.get_changes(), *_ALWAYS_NAMED, recipe.kernel and "degree"}
    return {
        name: _format_setting(recipe, name, value)
        for name, value in recipe.as_dict().items()
        if name in named and name not in (*_NOT_NAMED, *omitted) and recipe.uses_setting(name)
    }


def _get_network_name(recipes: Sequence[Recipe]) -> str | None:
    """Return the name of the embedding network, if one of the resolved `recipes` uses it."""
    for recipe in recipes:
        if requires_network(recipe):
            with suppress(WorkbenchError):  # The recipe's own error is reported with its result.
                return get_embedding_extractor(download=False).name
    return None


def describe_recipe(recipe: Recipe) -> str:
    """Return a text such as "KDCV, Deep features, Gaussian kernel, network SFace"."""
    network = _get_network_name([recipe])
    phrases = [recipe.title, *_get_phrases(recipe).values()]
    return ", ".join([*phrases, f"network {network}"] if network else phrases)


def create_titles(recipes: Sequence[Recipe], custom_titles: Sequence[str] = ()) -> list[str]:
    """Return a unique title per recipe: its method, and the settings that distinguish it.

    A non-empty entry of `custom_titles` replaces the automatic title.
    """
    titles = []
    for index, recipe in enumerate(recipes):
        phrases = [recipe.title]
        for name, value in recipe.as_dict().items():
            peers = (r for r in recipes if name in _INPUT_SETTINGS or r.method == recipe.method)
            is_implied = name in _INPUT_SETTINGS and value in (None, "none", False)
            if not is_implied and any(peer.as_dict()[name] != value for peer in peers):
                phrases.append(_format_setting(recipe, name, value).removesuffix(f" {name}"))
        titles.append((custom_titles[index] if custom_titles else "") or ", ".join(phrases))
    return make_titles_unique(titles)


def get_import_notices(dataset: Dataset) -> list[str]:
    """Return the notes of the import, and a sentence on the files that it left out."""
    return [*dataset.notes] + [
        f"Left out {format_count(len(dataset.skipped), 'item')}, such as {first.path} "
        f"({first.reason}); the inspect command lists all."
        for first in dataset.skipped[:1]
    ]


def select_references(recipes: Iterable[Mapping[str, Any]]) -> str:
    """Return the BibTeX entries whose keywords name a setting of one of `recipes`."""
    used = {f"{name}={value}" for recipe in recipes for name, value in recipe.items()}
    entries = files(__package__).joinpath("references.bib").read_text("utf-8").split("\n\n")
    return "\n".join(
        f"{entry.strip()}\n" for entry in entries if used & set(re.findall(r"\w+=[\w-]+", entry))
    )


def make_titles_unique(titles: Sequence[str]) -> list[str]:
    counts: Counter[str] = Counter()
    unique: list[str] = []
    for title in titles:
        candidate = title
        while candidate in unique:
            counts[title] += 1
            candidate = f"{title} ({counts[title] + 1})"
        unique.append(candidate)
    return unique


def _describe_inputs(dataset: Dataset, recipes: Sequence[Recipe]) -> list[str]:
    """Return each distinct series of changes to the pixels, with the features that it feeds."""
    features_by_text: dict[str, dict[str, None]] = {}
    for recipe in recipes:
        text = describe_pixels(dataset, recipe.features, recipe.image_dimensions)
        features_by_text.setdefault(text, {})[recipe.features_title] = None
    return [
        f"Input to {' and '.join(names)}: {text}" if len(features_by_text) > 1 else f"Input: {text}"
        for text, names in features_by_text.items()
    ]


def create_caption(
    dataset: Dataset,
    split_text: str,
    recipes: Sequence[Recipe],
    titles: Sequence[str] = (),
    omitted: Collection[str] = (),
    variants: Sequence[Recipe] = (),
) -> str:
    """Return the caption of a table or figure.

    If it varies settings, `omitted` has their names and `variants` the resulting recipes.
    """
    omitted = [*omitted, "image_size"] if dataset.has_images else [*omitted, "mirror"]
    phrases = [_get_phrases(recipe, omitted) for recipe in recipes]
    titles = titles or create_titles(recipes)
    shared = {
        name: phrase
        for name, phrase in phrases[0].items()
        if name in GENERAL_SETTINGS and all(own.get(name) == phrase for own in phrases)
    }
    shared_phrases = list(shared.values())
    if network := _get_network_name(variants or recipes):
        shared_phrases.append(f"network {network}")
    titles_by_details: dict[str, list[str]] = {}
    for title, own in zip(titles, phrases, strict=True):
        title_phrases = title.split(", ")
        details = ", ".join(
            phrase
            for name, phrase in own.items()
            if name not in shared and phrase.removesuffix(f" {name}") not in title_phrases
        )
        if details or len(recipes) == 1:
            titles_by_details.setdefault(details, []).append(title)
    shared_text = ", ".join(shared_phrases)
    sentences = [
        "; ".join(filter(None, [f"{dataset.title}, {dataset.describe()}", split_text])),
        *_describe_inputs(dataset, variants or recipes),
        shared_text[:1].upper() + shared_text[1:],
        *(
            f"{' and '.join(names)}: {details}" if details else names[0]
            for details, names in titles_by_details.items()
        ),
    ]
    return " ".join(f"{sentence}." for sentence in sentences if sentence)
