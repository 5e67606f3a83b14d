"""Reading the model and session files of earlier format versions."""

import hashlib
import json
import zipfile
from typing import Any

import numpy as np
from pydantic import BaseModel, OnErrorOmit, ValidationError

from workbench.detection.face import CROP_MARGIN, PORTRAIT_SIZE, Face
from workbench.storage.contents import FORMAT_VERSION, FittedState
from workbench.storage.manifest import CommonManifest
from workbench.utils import progress

_PORTRAIT_SHAPE = (PORTRAIT_SIZE[1], PORTRAIT_SIZE[0], 3)
_PORTRAIT_BYTES = PORTRAIT_SIZE[0] * PORTRAIT_SIZE[1] * 3


class _Format1Manifest(CommonManifest):
    bursts: list[bool]


class _Format2Run(BaseModel, extra="allow", defer_build=True):
    id: str = ""
    people: list[str] = []


class _Format2Workspace(BaseModel, defer_build=True):
    """`renames` maps the former names in runs to current ones."""

    split: dict[str, Any] | None = None
    page: str = ""
    pins: list[OnErrorOmit[dict[str, Any]]] = []
    runs: list[OnErrorOmit[_Format2Run]] = []
    styles: dict[str, OnErrorOmit[int]] = {}
    renames: dict[str, OnErrorOmit[str]] = {}


def read_format_1(
    archive: zipfile.ZipFile, document: dict[str, Any]
) -> tuple[CommonManifest, list[Face]]:
    """Format 1 holds portraits without margin or landmarks, and no fitted state.

    Its `deep.f32` came from a network that is no longer used, so the faces are embedded again.
    """
    manifest = _Format1Manifest.model_validate(document)
    expected_size = len(manifest.names) * _PORTRAIT_BYTES
    if (size := archive.getinfo("faces.rgb").file_size) != expected_size:
        raise ValueError(f"faces.rgb must have {expected_size} bytes; got {size}")
    # Alignment put a detected face's landmarks on the template.
    is_aligned = manifest.framing.finder != "none"
    landmarks = np.array(manifest.framing.template) + CROP_MARGIN if is_aligned else None
    faces = []
    with archive.open("faces.rgb") as member:
        for group, is_burst in zip(manifest.groups, manifest.bursts, strict=True):
            progress.check_cancelled()
            portrait = np.frombuffer(member.read(_PORTRAIT_BYTES), np.uint8)
            faces.append(
                Face.from_portrait(
                    portrait.reshape(_PORTRAIT_SHAPE),
                    landmarks=landmarks,
                    frame_size=manifest.framing.crop_size,
                    burst=f"burst-migrated-{group}" if is_burst else "",
                )
            )
    return manifest, faces


def _create_content_id(record: dict[str, Any]) -> str:
    """Every writer that migrates `record` must give it the same key."""
    return hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()[:32]


def migrate_workspace(values: dict[str, Any]) -> dict[str, Any]:
    """Return format 2's workspace as sections of records. A malformed part is left out."""
    try:
        old = _Format2Workspace.model_validate(values)
    except ValidationError as error:
        malformed_keys = {each["loc"][0] for each in error.errors()}
        return migrate_workspace({key: values[key] for key in values.keys() - malformed_keys})
    view = {"page": old.page} | ({"protocol": old.split} if old.split else {})
    runs = [
        run.model_dump(exclude={"command"})
        | {
            "id": run.id or _create_content_id(run.model_dump()),
            "people": [old.renames.get(name, name) for name in run.people],
            "personal_keys": ["experiment"],  # Only a pair list names people.
        }
        for run in old.runs
    ]
    return {
        "view": [view] if any(view.values()) else [],
        "pins": [pin | {"id": _create_content_id(pin), "people": []} for pin in old.pins],
        "runs": runs,
        "styles": [{"people": [name], "index": index} for name, index in old.styles.items()],
    }


def migrate_format_2(document: dict[str, Any]) -> dict[str, Any]:
    """Return the manifest in format 3. Format 2 stored the features that "auto" resolved to."""
    recipe, fitted = document["recipe"], document["fitted"]
    if fitted and fitted["metadata"].get("is_auto_features") is True:
        recipe = recipe | {"features": "auto"}
    return document | {
        "recipe": recipe,
        "originals": [None] * len(document["names"]),
        "is_edited": True,  # Unknown, so no import may replace the faces unasked.
        "workspace": migrate_workspace(document["workspace"]),
    }


def migrate_fitted_state(state: FittedState) -> FittedState:
    """Keep format 2's method. Of its verifier, only the embeddings are still needed."""
    metadata = {key: each for key, each in state.metadata.items() if key in ("method", "features")}
    arrays = {name: array for name, array in state.arrays.items() if name.startswith("method_")}
    if (similarity := state.metadata["similarity"])["network"]:
        metadata["network"] = {"key": similarity["extractor"], "name": similarity["network"]}
        arrays["embeddings"] = state.arrays["verifier_features"]
    return FittedState(metadata, arrays)


def migrate_session(document: dict[str, Any]) -> dict[str, Any]:
    """Return a last-document or recovery file of any format in the current one."""
    if "version" in document:
        return document
    session, diff = document.get("session", document), document.get("diff")
    workspace, edit = migrate_workspace(session["workspace"]), None
    if diff:
        new_names = {(digest, name): name for digest, name in diff["anchors"]}
        new_names |= {(digest, old): new for digest, old, new in diff["changed"]}
        edit = {
            "keys": list(new_names),
            "new_names": list(new_names.values()),
            "people": diff["renames"] | dict.fromkeys(diff["removed_people"]),
            "has_added_faces": diff["added"],
            "old_recipe": {},  # Unknown, so any other recipe in the model is a conflict.
            "old_records": {},
            "records": workspace,
        }
    view = {"view": workspace["view"]}
    workspace = view if edit else workspace | {"styles": []}
    return session | {"version": FORMAT_VERSION, "workspace": workspace, "edit": edit}
