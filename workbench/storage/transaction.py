"""The one write path: lock the model file, read it, apply a change, and write the result."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.datasets.renames import FaceKey, get_face_keys, map_people
from workbench.storage.contents import FittedState, ModelContents
from workbench.storage.edits import apply_edit, compute_edit
from workbench.storage.model_file import read_model, write_model
from workbench.storage.sessions import remove_people_from_sessions
from workbench.storage.workspace import Workspace, rename_people, restrict_to_people, select_work
from workbench.utils.errors import WorkbenchError
from workbench.utils.file_kinds import check_output_path
from workbench.utils.locks import lock_file
from workbench.utils.text import format_count

type Change = Callable[[ModelContents | None], ModelContents]
type Trainer = Callable[[ModelContents], FittedState | None]


class ConflictError(WorkbenchError):
    """Writing `path` would drop the changes of another writer, which `descriptions` lists."""

    def __init__(self, path: Path, descriptions: Sequence[str]) -> None:
        super().__init__(
            f"{path} was changed by another program, so nothing was saved. "
            f"{' '.join(descriptions[:3])} Load it again and repeat the edit."
        )
        self.descriptions = list(descriptions)


def _keep_embeddings(stored: ModelContents, dataset: Dataset) -> FittedState | None:
    """Return a state with only the stored embedding of each face; NaN for a new face."""
    if not (stored.fitted and "embeddings" in stored.fitted.arrays):
        return None
    embeddings = stored.fitted.arrays["embeddings"]
    if embeddings.shape[:-1] != (len(stored.dataset),) or embeddings.dtype.kind != "f":
        return None
    stored_rows = {face.digest: row for row, face in enumerate(stored.dataset.faces)}
    rows = np.array([stored_rows.get(face.digest, -1) for face in dataset.faces])
    kept = np.where(rows[:, None] >= 0, embeddings[rows], np.nan)
    return FittedState({"network": _get_network(stored.fitted)}, {"embeddings": kept})


def _get_network(fitted: FittedState | None) -> object:
    return fitted and fitted.metadata.get("network")


def update_model(
    path: Path, change: Change, train: Trainer | None = None, force: bool = False
) -> ModelContents:
    """Replace the model at `path` with `change(stored)`, and return what was written.

    Parameters
    ----------
    change : callable
        Receives the file's contents, or None if there is no file. A result without faces deletes
        the file.
    train : callable, optional
        Returns the fitted state for the result of `change`. Without one, or if it lacks the
        network that the file was trained with, what is still valid of the stored state is kept.
    force : bool
        Whether a damaged model counts as no file.
    """
    check_output_path(path, "model")
    with lock_file(path):
        try:
            stored = read_model(path) if path.exists() and path.stat().st_size else None
        except WorkbenchError:
            if not force:
                raise
            stored = None
        contents = change(stored)
        if len(contents.dataset):
            fitted = train(contents) if train else None
            if stored and (
                not fitted or (_get_network(stored.fitted) and not _get_network(fitted))
            ):
                fitted = contents.fitted or _keep_embeddings(stored, contents.dataset)
            contents = replace(contents, fitted=fitted)
            contents = replace(contents, revision=write_model(path, contents))
        else:
            path.unlink(missing_ok=True)
            contents = replace(contents, revision=None)
        if stored and not stored.dataset.people.keys() <= contents.dataset.people.keys():
            remove_people_from_sessions(path, stored.dataset, contents.dataset)
    return contents


def update_workspace(
    path: Path, change: Callable[[Workspace], Workspace], dataset: Dataset | None = None
) -> Workspace:
    """Change only the records of the model at `path`, without training, and return them.

    With `dataset`, an earlier version of the model's faces, `change` receives and returns that
    version's names, whatever was renamed since.
    """

    def change_contents(stored: ModelContents | None) -> ModelContents:
        if stored is None:
            raise WorkbenchError(f"There is no model at {path}.")
        before = stored.with_dataset(dataset) if dataset else stored
        edit = compute_edit(before, replace(before, workspace=change(before.workspace)))
        return apply_edit(edit, stored)[0]

    return update_model(path, change_contents).workspace


def replace_contents(
    stored: ModelContents,
    contents: ModelContents,
    known_keys: Collection[FaceKey] = (),
    force: bool = False,
) -> ModelContents:
    """Return `contents`, which does not derive from `stored`, with the records of both.

    Without `force`, raises `WorkbenchError` if that would lose a person's records, or faces that
    were added or relabeled in the file. Faces in `known_keys` were left out on purpose.
    """
    stored_keys, keys = get_face_keys(stored.dataset), get_face_keys(contents.dataset)
    names = map_people(stored_keys, keys)
    workspace = restrict_to_people(rename_people(stored.workspace, names), contents.dataset.people)
    lost_keys = set(stored_keys) - {*keys, *known_keys} if stored.is_edited else set()
    if lost_keys and not force:
        counts = Counter(name for _, name in sorted(lost_keys, key=lambda key: key[1]))
        raise create_loss_error(stored, format_count(len(lost_keys), "image"), list(counts))
    recorded_people = {name for key in select_work(stored.workspace) for name in key.people}
    lost_people = sorted(name for name in recorded_people if names.get(name, name) is None)
    if lost_people and not force:
        raise create_loss_error(stored, "records", lost_people)
    is_edited = contents.is_edited or (stored.is_edited and set(keys) == set(stored_keys))
    return replace(contents, workspace={**workspace, **contents.workspace}, is_edited=is_edited)


def create_loss_error(stored: ModelContents, loss: str, names: list[str]) -> WorkbenchError:
    """Return the refusal to replace `stored`, which holds `loss` of the people `names`."""
    listed = ", ".join(names[:5]) + (", …" if len(names) > 5 else "")
    return WorkbenchError(
        f"{stored.dataset.origin} holds {loss} that would be lost ({listed}); give --force "
        "(force=True in Python) to replace it, or use people add."
    )
