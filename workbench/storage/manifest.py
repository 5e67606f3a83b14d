"""The schemas of `model.json` and of the session files. See docs/formats.md."""

import hashlib
import json
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PlainValidator,
    PositiveInt,
    TypeAdapter,
    model_validator,
)

from workbench.datasets.listing import MAX_IMAGES, ImportOptions
from workbench.datasets.names import normalize_name
from workbench.detection.aligner import AlignmentConfig
from workbench.storage.workspace import RecordKey, Workspace

type Coordinate = Annotated[float, Field(gt=-1e4, lt=1e4)]
type Landmarks = Annotated[list[tuple[Coordinate, Coordinate]], Field(min_length=5, max_length=5)]


class _Schema(BaseModel):
    model_config = ConfigDict(defer_build=True)


class _RecordEntry(_Schema, extra="allow"):
    id: str = ""
    people: tuple[str, ...] = ()


_SECTIONS = TypeAdapter(dict[str, list[_RecordEntry]], config=ConfigDict(defer_build=True))


def decode_workspace(sections: object) -> Workspace:
    """Invert `encode_workspace`. Raises `ValueError` if a key is malformed."""
    return {
        RecordKey(name, record.id, record.people): record.model_extra or {}
        for name, records in _SECTIONS.validate_python(sections).items()
        for record in records
    }


type WorkspaceEntry = Annotated[Any, PlainValidator(decode_workspace)]


class AlignmentEntry(_Schema):
    finder: Literal["none", "yunet", "haar"]
    crop_size: tuple[PositiveInt, PositiveInt] | None
    template: Landmarks

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if (self.crop_size is None) == (self.finder == "none"):
            raise ValueError("crop_size must be set exactly when finder is none")
        if np.std(self.template, axis=0).sum() <= 0.1:
            raise ValueError("the template's five landmarks must be distinct")
        return self

    def to_config(self) -> AlignmentConfig:
        return AlignmentConfig(self.finder, self.crop_size, tuple(self.template))


class CommonManifest(_Schema):
    """The keys that every format version has. Each list has one entry per face."""

    recipe: dict[str, Any]
    framing: AlignmentEntry
    names: Annotated[
        list[Annotated[str, AfterValidator(normalize_name)]],
        Field(min_length=1, max_length=MAX_IMAGES),
    ]
    groups: list[Annotated[int, Field(ge=-(2**62), le=2**62)]]

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        for key, value in self:
            if isinstance(value, list) and len(value) != len(self.names):
                raise ValueError(f"{key} has {len(value)} entries for {len(self.names)} faces")
        return self


class ArrayEntry(_Schema):
    dtype: Annotated[str, Field(pattern=r"^(\|[biu]1|<[iuf][248])$")]
    shape: Annotated[list[NonNegativeInt], Field(max_length=8)]


class FittedEntry(_Schema):
    checksum: str
    metadata: dict[str, Any]
    arrays: dict[str, ArrayEntry]


class Manifest(CommonManifest):
    bursts: list[str]
    digests: list[Annotated[str, Field(pattern="^[0-9a-f]{32}$")]]
    landmarks: list[Landmarks | None]
    sources: list[str]
    flags: list[str]
    metadata: list[dict[str, str]]
    import_options: ImportOptions
    fitted: FittedEntry | None
    originals: list[ArrayEntry | None]
    is_edited: bool
    workspace: WorkspaceEntry


class EditEntry(_Schema):
    keys: list[tuple[str, str]]
    new_names: list[str | None]
    people: dict[str, str | None]
    has_added_faces: bool
    old_recipe: dict[str, Any] | None
    old_records: WorkspaceEntry
    records: WorkspaceEntry

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if len(self.keys) != len(self.new_names):
            raise ValueError("keys and new_names must have one length")
        return self


class SessionEntry(_Schema):
    version: Literal[3]
    path: str | None
    recipe: dict[str, Any]
    options: ImportOptions
    workspace: WorkspaceEntry
    has_source: bool
    edit: EditEntry | None


def compute_fitted_checksum(manifest: dict[str, Any]) -> str:
    """Hash the fitted state's description with its inputs, so that a manual edit is detected."""
    inputs = [manifest[key] for key in ("recipe", "framing", "names", "groups", "digests")]
    description = [manifest["fitted"][key] for key in ("metadata", "arrays")]
    return hashlib.sha256(json.dumps([inputs, description]).encode()).hexdigest()
