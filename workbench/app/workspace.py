"""What a document holds besides faces and a recipe: its split, pins, runs and person styles."""

import uuid
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from workbench.datasets.splits import SplitProtocol
from workbench.recognition.curation.editing import NameTables
from workbench.recognition.recipe import Recipe

DEFAULT_PROTOCOL = SplitProtocol(repeats=1)

_MALFORMED_ERRORS = (AttributeError, KeyError, TypeError, ValueError)


@dataclass(frozen=True)
class Pin:
    """A recipe kept for comparison."""

    title: str
    recipe: Recipe


@dataclass(frozen=True)
class Run:
    """A finished experiment and its report, both as JSON values.

    `people` holds the dataset's names of the people whom `experiment` spells in its own way.
    """

    title: str
    experiment: dict[str, Any]
    report: dict[str, Any]
    fingerprint: str = ""
    command: str = ""
    created: str = field(
        default_factory=lambda: datetime.now().astimezone().isoformat(timespec="seconds")
    )
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    people: tuple[str, ...] = ()


def _parse_pin(entry: Mapping[str, Any]) -> Pin:
    return Pin(str(entry["title"]), Recipe.from_dict(entry["recipe"]))


def _parse_run(entry: Mapping[str, Any]) -> Run:
    texts = {key: str(entry[key]) for key in ("title", "fingerprint", "created", "id")}
    return Run(
        experiment=dict(entry["experiment"]),
        report=dict(entry["report"]),
        command=str(entry.get("command", "")),
        people=tuple(map(str, entry.get("people", ()))),
        **texts,
    )


def _parse_entries[T](entries: Any, parse: Callable[[Any], T]) -> tuple[T, ...]:
    parsed = []
    for entry in entries if isinstance(entries, list) else ():
        with suppress(*_MALFORMED_ERRORS):
            parsed.append(parse(entry))
    return tuple(parsed)


@dataclass(frozen=True)
class Workspace:
    """`styles` maps names to marker styles; `renames` maps former names to current ones."""

    protocol: SplitProtocol = DEFAULT_PROTOCOL
    pins: tuple[Pin, ...] = ()
    runs: tuple[Run, ...] = ()
    page: str = ""
    styles: Mapping[str, int] = field(default_factory=dict)
    renames: Mapping[str, str] = field(default_factory=dict)

    def as_dict(self) -> dict[str, Any]:
        return {
            "split": self.protocol.as_dict(),
            "pins": [{"title": pin.title, "recipe": pin.recipe.as_dict()} for pin in self.pins],
            "runs": [dict(vars(run)) for run in self.runs],
            "page": self.page,
            "styles": dict(self.styles),
            "renames": dict(self.renames),
        }

    def as_portable_dict(self) -> dict[str, Any]:
        """Return `as_dict` without the runs' commands, which contain absolute paths."""
        return replace(self, runs=tuple(replace(run, command="") for run in self.runs)).as_dict()

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Workspace:
        """Skip malformed entries: they must not keep a model's faces from opening."""
        protocol = DEFAULT_PROTOCOL
        with suppress(*_MALFORMED_ERRORS):
            protocol = SplitProtocol.from_dict(values["split"])
        tables = NameTables.from_workspace(values)
        return cls(
            protocol,
            _parse_entries(values.get("pins"), _parse_pin),
            _parse_entries(values.get("runs"), _parse_run),
            str(values.get("page", "")),
            tables.styles,
            tables.renames,
        )

    def assign_styles(self, people: Collection[str], renames: Mapping[str, str]) -> Workspace:
        """Carry styles through `renames`, and give each new person the next unused style."""
        tables = NameTables(self.styles, self.renames).apply_renames(renames, people)
        next_style = max(tables.styles.values(), default=-1) + 1
        new_names = [name for name in people if name not in tables.styles]
        new_styles = {name: next_style + index for index, name in enumerate(new_names)}
        return replace(self, styles={**tables.styles, **new_styles}, renames=tables.renames)

    def restrict_to_people(self, people: Collection[str]) -> Workspace:
        """Drop everything that names a person who has been removed, under any former name."""
        tables = NameTables(self.styles, self.renames)
        kept = tables.restrict_workspace(self.as_portable_dict(), people)
        pin_titles = {entry["title"] for entry in kept["pins"]}
        run_ids = {entry["id"] for entry in kept["runs"]}
        return replace(
            self,
            pins=tuple(pin for pin in self.pins if pin.title in pin_titles),
            runs=tuple(run for run in self.runs if run.id in run_ids),
            styles=kept["styles"],
            renames=kept["renames"],
        )


def merge_workspaces(base: Workspace, ours: Workspace, theirs: Workspace) -> Workspace:
    """Apply the changes to pins and runs between `base` and `theirs` to `ours`."""

    def merge_entries[T](get_entries: Callable[[Workspace], tuple[T, ...]], key: Any) -> Any:
        base_keys, our_keys, their_keys = (
            set(map(key, get_entries(each))) for each in (base, ours, theirs)
        )
        kept = [each for each in get_entries(ours) if key(each) not in base_keys - their_keys]
        added = [each for each in get_entries(theirs) if key(each) not in base_keys | our_keys]
        return (*kept, *added)

    return replace(
        ours,
        pins=merge_entries(lambda workspace: workspace.pins, lambda pin: pin),
        runs=merge_entries(lambda workspace: workspace.runs, lambda run: run.id),
        renames={**theirs.renames, **ours.renames},  # Their runs can contain their former names.
    )
