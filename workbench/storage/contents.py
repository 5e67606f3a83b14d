"""The values that a model file holds."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from workbench.datasets.dataset import Dataset
from workbench.utils.arrays import Array

FORMAT_NAME = "face-workbench-model"
FORMAT_VERSION = 2

type FileRevision = tuple[int, int, int]


@dataclass(frozen=True, eq=False)
class FittedState:
    """The result of training, as JSON `metadata` and numeric `arrays`."""

    metadata: dict[str, Any]
    arrays: Mapping[str, Array]


@dataclass(frozen=True, eq=False)
class ModelContents:
    """`fitted` is None where training must be repeated. `workspace` is the window's JSON state.

    `revision` identifies the version of the file that was read.
    """

    dataset: Dataset
    recipe: dict[str, Any]
    fitted: FittedState | None = None
    workspace: dict[str, Any] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION
    revision: FileRevision | None = None


def scrub_workspace(workspace: dict[str, Any], removed_names: Iterable[str]) -> dict[str, Any]:
    """Return `workspace` without the entries, such as runs, that mention any of `removed_names`."""
    if not (alternatives := "|".join(map(re.escape, removed_names))):
        return workspace
    name_pattern = re.compile(rf"(?<![A-Za-z0-9])({alternatives})(?![A-Za-z0-9])")

    def mentions_name(value: Any) -> bool:
        if isinstance(value, str):
            return bool(name_pattern.search(value))
        if isinstance(value, dict):
            return any(map(mentions_name, value.items()))
        return isinstance(value, list | tuple) and any(map(mentions_name, value))

    def scrub_section(section: Any) -> Any:
        if isinstance(section, list):
            return [entry for entry in section if not mentions_name(entry)]
        if isinstance(section, dict):
            return dict(item for item in section.items() if not mentions_name(item))
        return section

    scrubbed = {key: scrub_section(section) for key, section in workspace.items()}
    return {key: section for key, section in scrubbed.items() if not mentions_name(section)}
