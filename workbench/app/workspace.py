"""The sections that the window keeps in a model: its view, person styles, pins and runs."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count
from typing import Annotated, Any

from workbench.datasets.splits import SplitProtocol
from workbench.recognition.recipe import Recipe
from workbench.storage.workspace import AS_DICT, RecordKey, Section, Workspace, create_record_id

DEFAULT_PROTOCOL = SplitProtocol(repeats=1)


@dataclass(frozen=True)
class View:
    """The split, the page, and the settings of each method in the list of recipes."""

    protocol: Annotated[SplitProtocol, AS_DICT] = DEFAULT_PROTOCOL
    page: str = ""
    method_recipes: tuple[Annotated[Recipe, AS_DICT], ...] = ()


@dataclass(frozen=True)
class Pin:
    """A recipe kept for comparison."""

    title: str
    recipe: Annotated[Recipe, AS_DICT]
    id: str = field(default_factory=create_record_id, compare=False)


@dataclass(frozen=True)
class Run:
    """A finished experiment and its report, both as JSON values.

    `experiment` names `people`, as a pair list does; removing one of them empties it.
    """

    title: str
    experiment: dict[str, Any] = field(default_factory=dict)
    report: dict[str, Any] = field(default_factory=dict)
    fingerprint: str = ""
    created: str = field(
        default_factory=lambda: datetime.now().astimezone().isoformat(timespec="seconds")
    )
    id: str = field(default_factory=create_record_id)
    people: tuple[str, ...] = ()
    personal_keys: tuple[str, ...] = ("experiment",)


VIEW, PINS, RUNS = Section("view", View), Section("pins", Pin), Section("runs", Run)


def get_person_styles(workspace: Workspace) -> dict[str, int]:
    """Return each person's marker style. Opening a directory must not wait for pydantic."""
    return {
        name: index
        for key, value in workspace.items()
        if key.section == "styles" and type(index := value.get("index")) is int
        for name in key.people
        if 0 <= index < 2**31
    }


def assign_styles(workspace: Workspace, people: Collection[str]) -> Workspace:
    """Give each of `people` who has no style the lowest unused one."""
    styles = get_person_styles(workspace)
    used_indices = set(styles.values())
    free_indices = (index for index in count() if index not in used_indices)
    return dict(workspace) | {
        RecordKey("styles", "", (name,)): {"index": next(free_indices)}
        for name in people
        if name not in styles
    }
