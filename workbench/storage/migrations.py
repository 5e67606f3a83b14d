"""Reading the faces of earlier format versions."""

import zipfile
from typing import Any

import numpy as np

from workbench.detection.face import CROP_MARGIN, PORTRAIT_SIZE, Face
from workbench.storage.manifest import CommonManifest
from workbench.utils import progress

_PORTRAIT_SHAPE = (PORTRAIT_SIZE[1], PORTRAIT_SIZE[0], 3)
_PORTRAIT_BYTES = PORTRAIT_SIZE[0] * PORTRAIT_SIZE[1] * 3


class _Format1Manifest(CommonManifest):
    bursts: list[bool]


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
                    burst=f"burst-migrated-{group}" if is_burst else "",
                )
            )
    return manifest, faces
