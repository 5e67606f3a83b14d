"""The records that a model holds besides its faces, such as runs and attendance.

A record's key says which people it names, so renaming, removing and merging need to know neither
its type nor its text. Only a `Section` interprets a record's value.
"""

import logging
import uuid
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

lazy import pydantic
lazy from pydantic_core import core_schema

from workbench.datasets.renames import NameMap

_logger = logging.getLogger(__name__)

# These say how the window shows a model. They never conflict, and never count as unsaved work.
VIEW_SECTIONS = ("view", "styles")


class RecordKey(NamedTuple):
    section: str
    id: str
    people: tuple[str, ...]

    @property
    def section_title(self) -> str:
        return self.section.replace("_", " ")


type Workspace = Mapping[RecordKey, Mapping[str, Any]]


def create_record_id() -> str:
    return uuid.uuid4().hex


class _DictCodec:
    """Annotates a field whose class converts itself with `as_dict` and `from_dict`."""

    def __get_pydantic_core_schema__(self, field_type: Any, _: object) -> core_schema.CoreSchema:
        return core_schema.no_info_after_validator_function(
            field_type.from_dict,
            core_schema.dict_schema(core_schema.str_schema()),
            serialization=core_schema.plain_serializer_function_ser_schema(field_type.as_dict),
        )


AS_DICT = _DictCodec()


@dataclass(frozen=True)
class Section[T]:
    """Typed access to the records of one kind.

    `record_type` is a dataclass. Its fields `id`, and `person` or `people`, make up the key.
    """

    name: str
    record_type: type[T]

    @cached_property
    def _adapter(self) -> pydantic.TypeAdapter[T]:
        return pydantic.TypeAdapter(self.record_type)

    def _decode_records(self, workspace: Workspace) -> dict[RecordKey, T]:
        records = {}
        for key, value in workspace.items():
            if key.section == self.name:
                fields = {"id": key.id, "people": key.people, "person": next(iter(key.people), "")}
                try:
                    records[key] = self._adapter.validate_python({**value, **fields})
                except (KeyError, TypeError, ValueError) as error:
                    _logger.info("Skipped a record of the section %s: %s", self.name, error)
        return records

    def read(self, workspace: Workspace) -> tuple[T, ...]:
        """Return the valid records: a malformed one must not keep a model from opening."""
        return tuple(self._decode_records(workspace).values())

    def add(self, workspace: Workspace, records: Iterable[T]) -> Workspace:
        """Return `workspace` with `records`, each in place of any record with its key."""
        updated = dict(workspace)
        for record in records:
            value = self._adapter.dump_python(record, mode="json")
            people = [value.pop("person")] if "person" in value else value.pop("people", ())
            updated[RecordKey(self.name, value.pop("id", ""), tuple(people))] = value
        return updated

    def write(self, workspace: Workspace, records: Iterable[T]) -> Workspace:
        """Return `workspace` with `records` in place of those that `read` returns."""
        replaced = self._decode_records(workspace)
        return self.add({k: v for k, v in workspace.items() if k not in replaced}, records)


def select_work(workspace: Workspace) -> Workspace:
    """Return the records that are not view settings."""
    return {key: value for key, value in workspace.items() if key.section not in VIEW_SECTIONS}


def rename_people(workspace: Workspace, names: NameMap) -> Workspace:
    """Return `workspace` after the renames and removals of `names`.

    A record of a removed person is dropped; if it lists `personal_keys`, only those are. Where
    merged people have records with one key, that of the person who kept the name stays.
    """
    if not names:
        return workspace
    renamed: dict[RecordKey, Mapping[str, Any]] = {}
    for key, value in workspace.items():
        people = [names.get(name, name) for name in key.people]
        if None not in people:
            new_key = key._replace(people=tuple(dict.fromkeys(filter(None, people))))
            if new_key == key or new_key not in renamed:
                renamed[new_key] = value
        elif isinstance(personal_keys := value.get("personal_keys"), list):
            kept = {field: item for field, item in value.items() if field not in personal_keys}
            renamed[key._replace(people=())] = kept
    return renamed


def restrict_to_people(workspace: Workspace, people: Collection[str]) -> Workspace:
    """Return `workspace` after the removal of everyone who is not in `people`."""
    absent_people = {name for key in workspace for name in key.people if name not in people}
    return rename_people(workspace, dict.fromkeys(absent_people))


def encode_workspace(workspace: Workspace) -> dict[str, list[dict[str, Any]]]:
    """Return the JSON form: a list of records for each section."""
    sections: dict[str, list[dict[str, Any]]] = {}
    for key, value in workspace.items():
        record = {"id": key.id, "people": list(key.people), **value}
        sections.setdefault(key.section, []).append(record)
    return sections
