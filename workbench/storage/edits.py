"""The difference between two versions of a model, and applying it to a third version."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from workbench.datasets.dataset import Dataset, create_empty_dataset
from workbench.datasets.renames import FaceKey, NameMap, get_face_keys, map_people, match_faces
from workbench.detection.aligner import FaceAligner
from workbench.storage.contents import ModelContents
from workbench.storage.workspace import (
    VIEW_SECTIONS,
    Workspace,
    rename_people,
    restrict_to_people,
    select_work,
)


@dataclass(frozen=True)
class BaseVersion:
    """The version that an edit began with, without its pixels. `recipe` is None if unknown."""

    keys: list[FaceKey]
    recipe: dict[str, Any] | None = None
    workspace: Workspace = field(default_factory=dict)

    @classmethod
    def from_contents(cls, contents: ModelContents) -> BaseVersion:
        return cls(get_face_keys(contents.dataset), contents.recipe, contents.workspace)


@dataclass(frozen=True, eq=False)
class Edit:
    """A change to a model. It finds faces by their digests, so it applies to any later version.

    Attributes
    ----------
    base : BaseVersion
        Its workspace has only the records that were changed or deleted.
    new_names : list of str or None
        The name of each face of `base` after the edit; None if it was removed.
    people : dict
        The people who were renamed or removed as a whole.
    added : Dataset or None
        The new faces.
    recipe, records
        The recipe after the edit, and the records that were changed or added.
    result : Dataset or None
        The faces after the edit, to keep their identity and order where nothing is merged.
    """

    base: BaseVersion
    new_names: list[str | None]
    people: NameMap
    added: Dataset | None
    recipe: dict[str, Any]
    records: Workspace
    result: Dataset | None = None

    def without_people(self, names: Collection[str]) -> Edit:
        """Return the edit without anything of the people `names`, under any name that it gives."""
        base_people = {name for _, name in self.base.keys}
        removed = {*names, *({self.people.get(name) for name in names} - base_people - {None})}
        changes = [
            (key, key[1] if new_name in removed else new_name)
            for key, new_name in zip(self.base.keys, self.new_names, strict=True)
            if key[1] not in removed
        ]
        added_names = self.added.names if self.added else ()
        rows = [row for row, name in enumerate(added_names) if name not in removed]
        removals: NameMap = dict.fromkeys(filter(None, removed))
        old_records = rename_people(self.base.workspace, removals)
        return Edit(
            BaseVersion([key for key, _ in changes], self.base.recipe, old_records),
            [new_name for _, new_name in changes],
            {old: new for old, new in self.people.items() if not {old, new} & removed},
            self.added.select_rows(rows) if self.added and rows else None,
            self.recipe,
            rename_people(self.records, removals),
        )


def _subtract_records(workspace: Workspace, other: Workspace) -> Workspace:
    return {key: value for key, value in workspace.items() if other.get(key) != value}


def compute_edit(base: BaseVersion | ModelContents, edited: ModelContents) -> Edit:
    if isinstance(base, ModelContents):
        base = BaseVersion.from_contents(base)
    dataset, keys = edited.dataset, get_face_keys(edited.dataset)
    matches = match_faces(base.keys, keys)
    added_rows = sorted(set(range(len(keys))) - set(matches.values()))
    return Edit(
        replace(base, workspace=_subtract_records(base.workspace, edited.workspace)),
        [dataset.names[matches[row]] if row in matches else None for row in range(len(base.keys))],
        map_people(base.keys, keys),
        dataset.select_rows(added_rows) if added_rows else None,
        edited.recipe,
        _subtract_records(edited.workspace, base.workspace),
        dataset,
    )


class _Merge:
    """Applies `edit` to `target`. "Their" changes are those from the edit's base to `target`."""

    def __init__(self, edit: Edit, target: ModelContents, their_names: NameMap | None) -> None:
        self.edit, self.target, self.keys = edit, target, get_face_keys(target.dataset)
        self.conflicts: list[str] = []
        if their_names is None:
            their_names = map_people(edit.base.keys, self.keys)
        self.their_names = their_names
        # The merged name of each person of the edited version, and of each of `target`.
        self.edited_names = {old: new for old, new in their_names.items() if old not in edit.people}
        self.target_names: NameMap = {}
        base_people = {name for _, name in edit.base.keys}
        for old, new in edit.people.items():
            theirs = their_names.get(old, old)
            if theirs is None and new and new not in base_people:
                self.edited_names[new] = None
            elif theirs == old or (theirs and theirs not in base_people):
                self.target_names[theirs] = (new and self.edited_names.get(new, new)) or new

    def _translate_name(self, name: str) -> str | None:
        """Return the merged name of `name`, to whom the edit assigns an image or a record."""
        if (merged_name := self.edited_names.get(name, name)) is None:
            self.conflicts.append(f"{name} was removed from the file, but has changes here.")
        return merged_name

    def _merge_names(self) -> list[str | None]:
        """Return the merged name of each face of `target`; None removes the face."""
        edit, old_names = self.edit, self.target.dataset.names
        names = [self.target_names.get(name, name) for name in old_names]
        matches = match_faces(edit.base.keys, self.keys)
        for index, row in matches.items():
            old, new, theirs = edit.base.keys[index][1], edit.new_names[index], old_names[row]
            if new == old:
                if names[row] is None:
                    self.conflicts.append(
                        f"{theirs} was removed here, but has new images in the file."
                    )
                continue
            names[row] = new and (self._translate_name(new) or theirs)
            is_unchanged = theirs == old or (
                theirs == self.their_names.get(old) and not edit.people.get(old)
            )
            if not is_unchanged and names[row] != theirs:
                outcome = f"is {new}" if new else "was removed"
                self.conflicts.append(
                    f"An image of {old} is {theirs} in the file, but {outcome} here."
                )
        self.conflicts += [
            f"{old_names[row]} was removed here, but has new images in the file."
            for row in sorted(set(range(len(names))) - set(matches.values()))
            if names[row] is None
        ]
        return names

    def _add_faces(self, dataset: Dataset, added: Dataset, kept_keys: set[Any]) -> Dataset:
        pairs = [
            (face, name)
            for face, name in zip(added.faces, map(self._translate_name, added.names), strict=True)
            if name and (face.digest, name) not in kept_keys
        ]
        if not pairs:
            return dataset
        if not len(dataset):
            dataset = replace(dataset, alignment=added.alignment)
        faces = [face for face, _ in pairs]
        if added.alignment != dataset.alignment:
            faces = list(map(FaceAligner(dataset.alignment).realign_face, faces))
        return dataset.add_faces(faces, [name for _, name in pairs])

    def merge_faces(self) -> Dataset:
        edit, dataset = self.edit, self.target.dataset
        if edit.result is not None and self.keys == edit.base.keys:
            return edit.result
        names = self._merge_names()
        relabeled_rows = defaultdict(list)
        for row, (old, new) in enumerate(zip(dataset.names, names, strict=True)):
            if new != old:
                relabeled_rows[new].append(row)
        for name, rows in relabeled_rows.items():
            if name:
                dataset = dataset.relabel_rows(rows, name)
        if edit.added:
            digests = (digest for digest, _ in self.keys)
            dataset = self._add_faces(dataset, edit.added, set(zip(digests, names, strict=True)))
        if not (removed_rows := relabeled_rows.get(None)):
            return dataset
        if len(removed_rows) < len(dataset):
            return dataset.remove_rows(removed_rows)
        if not (edit.added or any(edit.new_names)):
            return create_empty_dataset(dataset.alignment)
        self.conflicts.append("Together, the two sets of changes would remove every image.")
        return self.target.dataset

    def merge_recipes(self) -> dict[str, Any]:
        """The training settings are one value, because a mixture of two sets can be invalid."""
        old, ours, theirs = self.edit.base.recipe, self.edit.recipe, self.target.recipe
        if old in (None, theirs):
            return ours
        merged: dict[str, Any] = {}
        for is_rate, title in ((False, "recipe"), (True, "false accept rate")):
            old_part, our_part, their_part = (
                {key: value for key, value in recipe.items() if (key == "false_accept") == is_rate}
                for recipe in (old or {}, ours, theirs)
            )
            if our_part != old_part and their_part not in (old_part, our_part):
                self.conflicts.append(f"The {title} was changed here and in the file.")
            merged |= their_part if our_part == old_part else our_part
        return merged

    def merge_records(self, dataset: Dataset) -> Workspace:
        names = map_people(self.keys, get_face_keys(dataset))
        base_records = rename_people(self.edit.base.workspace, self.their_names)
        their_records = select_work(_subtract_records(self.target.workspace, base_records))
        self.conflicts += [
            f"{name} was removed here, but has new {key.section_title} in the file."
            for key in their_records
            for name in key.people
            if names.get(name, name) is None and self.edit.base.recipe is not None
        ]
        merged = dict(rename_people(self.target.workspace, names))
        old_records = rename_people(base_records, names)
        new_records = rename_people(self.edit.records, self.edited_names)
        for key in select_work(self.edit.records):
            for name in key.people:
                self._translate_name(name)
        for key in {**old_records, **new_records}:
            old, new = old_records.get(key), new_records.get(key)
            if old == new:
                continue
            if merged.get(key) not in (old, new) and key.section not in VIEW_SECTIONS:
                self.conflicts.append(
                    f"One of the {key.section_title} was changed here and in the file."
                )
            if new is None:
                merged.pop(key, None)
            else:
                merged[key] = new
        return restrict_to_people(merged, dataset.people)


def apply_edit(
    edit: Edit, target: ModelContents, their_names: NameMap | None = None
) -> tuple[ModelContents, list[str]]:
    """Return `target` with `edit`, and a sentence for each change that cannot be kept.

    A conflict is resolved in favor of a person's removal, and otherwise of `edit`. `their_names`
    gives the names in `target` of the edit's people; by default it is derived from the faces.
    """
    merge = _Merge(edit, target, their_names)
    dataset, recipe = merge.merge_faces(), merge.merge_recipes()
    merged = replace(
        target.with_dataset(dataset), recipe=recipe, workspace=merge.merge_records(dataset)
    )
    if recipe != target.recipe:
        merged = replace(merged, fitted=None)
    return merged, list(dict.fromkeys(merge.conflicts))


def merge_contents(
    base: BaseVersion | ModelContents, ours: ModelContents, theirs: ModelContents
) -> tuple[ModelContents, list[str]]:
    """Return the three-way merge of two versions, and its conflicts as `apply_edit` does."""
    return apply_edit(compute_edit(base, ours), theirs)
