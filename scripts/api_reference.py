"""Print docs/api.md, from the signatures and docstrings of the public API."""

import inspect
import re
from annotationlib import Format

import workbench
from workbench.datasets.dataset import Dataset
from workbench.detection.face import Face
from workbench.recognition.recognizer import Identification

# The members that are public; the others serve the window and the commands.
PUBLIC_MEMBERS = {
    "Dataset": ("people", "metadata_counts", "select_rows"),
    "Face": ("portrait",),
    "FeatureCache": ("clear",),
    "Recipe": ("changed", "save", "load"),
    "Recognizer": (
        *("identify", "with_person", "renamed", "without", "with_false_accept"),
        *("save", "load", "recipe", "threshold", "notices"),
    ),
}
INTRODUCTION = """# API reference

Generated from the docstrings by `python -m scripts.api_reference`. The [Python guide](python.md)
has examples. `Dataset`, `Face` and `Identification` are return types; every other name is imported
from `workbench`."""


def format_signature(name, function):
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = [
        parameter.replace(annotation=inspect.Parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return f"`{name}{inspect.Signature(parameters)}`"


def format_section(title, body):
    """Convert one numpydoc section: entries with indented descriptions become a list."""
    if title in ("Notes", "References"):
        return f"*{title}:* {body.strip()}"
    if title == "Examples":
        return f"```pycon\n{body.strip()}\n```"
    items = []
    for entry in re.split(r"\n(?=\S)", body.strip()):
        header, _, description = entry.partition("\n")
        name, _, kind = header.partition(" : ")
        parts = [f"`{name}`", f" ({kind})" * bool(kind), f": {description}" * bool(description)]
        items.append(f"- {' '.join(''.join(parts).split())}")
    return "\n".join([f"*{title}*\n", *items])


def format_docstring(value):
    summary, *sections = re.split(r"\n+([\w ]+)\n-{3,}\n", inspect.getdoc(value))
    return "\n\n".join([summary, *map(format_section, sections[::2], sections[1::2], strict=True)])


def iterate_blocks():
    yield INTRODUCTION
    public_values = [getattr(workbench, name) for name in workbench.__all__]
    for value in (*public_values, Dataset, Face, Identification):
        name = value.__name__
        yield f"## {name}"
        if value in public_values and not name.endswith("Error"):
            yield format_signature(name, value)
        yield format_docstring(value)
        for member_name in PUBLIC_MEMBERS.get(name, ()):
            member = getattr(value, member_name)
            yield f"### {name}.{member_name}"
            if callable(member):
                yield format_signature(member_name, member)
            yield format_docstring(member)


print("\n\n".join(iterate_blocks()))
