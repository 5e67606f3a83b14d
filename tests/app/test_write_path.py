"""Random interleavings of every writer of one model, against a reference that is a dictionary.

A version of the reference maps ("name", person), ("face", face), ("cell", number), ("run", number)
and ("rate", 0) to values. A person is a number there, so it needs none of the product's matching.
"""

import os
import shutil
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from testkit.profile import isolate_profile
from workbench import Recipe, Recognizer, WorkbenchError
from workbench.app.state import AppState
from workbench.app.workspace import RUNS, Run
from workbench.cli.main import run_command_line
from workbench.storage import sessions
from workbench.storage.model_file import read_model
from workbench.storage.transaction import update_workspace
from workbench.storage.workspace import Section

RECIPE = Recipe(method="dcv", features="wavelet", mirror=False)
FACES_PER_PERSON = 4
windows, choices = st.integers(0, 1), st.integers(0, 11)


@dataclass(frozen=True)
class Cell:
    id: str
    person: str


CELLS = Section("cells", Cell)


def get_names(version):
    return {number: name for (kind, number), name in version.items() if kind == "name"}


def update_version(version, changes):
    """Apply `changes`, where None deletes. A person needs both a name and a face."""
    version = {key: value for key, value in (version | changes).items() if value is not None}
    people = get_names(version).keys() & {v for (kind, _), v in version.items() if kind == "face"}
    return {
        (kind, number): value
        for (kind, number), value in version.items()
        if kind in ("run", "rate") or (number if kind == "name" else value) in people
    }


def get_changes(before, after):
    return {key: after.get(key) for key in before | after if before.get(key) != after.get(key)}


def merge_versions(base, ours, theirs):
    """Return the merge, in which a removal wins, and whether it drops a change of `theirs`."""
    changes = get_changes(base, ours)
    changes = {k: v for k, v in changes.items() if k in theirs or k not in base}
    merged = update_version(theirs, changes)
    if not get_names(merged):
        return theirs, True
    their_changes = get_changes(base, theirs).items()
    return merged, any(
        merged.get(key) != value and (key in merged or key[0] != "name")
        for key, value in their_changes
    )


@dataclass
class Window:
    state: AppState
    base: dict
    view: dict
    conflicts: list
    undo_steps: list = field(default_factory=list)


class Writers(RuleBasedStateMachine):
    def __init__(self, sample, template, directory, networks):
        super().__init__()
        self.sample, self.directory, self.networks = sample, directory, networks
        self.set_network(True)
        isolate_profile(directory / "data")
        self.path = Path(shutil.copy(template, directory / "team.fwm"))
        self.numbers = count(3 * FACES_PER_PERSON)
        self.file = {("rate", 0): RECIPE.false_accept}
        self.file |= {("name", person): f"Person{person}." for person in range(3)}
        self.file |= {("face", row): row // FACES_PER_PERSON for row in range(3 * FACES_PER_PERSON)}
        self.embedded_digests = set()
        self.windows = [self.open_window(), self.open_window()]
        self.script = Recognizer.load(self.path), self.file

    def teardown(self):
        self.set_network(True)
        assert Recognizer.load(self.path).verifier.uses_embedding

    def create_state(self):
        state, conflicts = AppState(), []
        state.train = lambda: None  # The split's trial has no part in saving.
        state.saver.conflict_found.connect(conflicts.append)
        state.error_posted.connect(lambda error: pytest.fail(repr(error)))
        return state, conflicts

    def open_window(self):
        state, conflicts = self.create_state()
        state.open(self.path)
        state.jobs.wait_until_idle()
        return Window(state, self.file, self.file, conflicts)

    def assert_equal(self, contents, version):
        names, dataset = get_names(version), contents.dataset

        def select(kind):
            return {number: value for (each, number), value in version.items() if each == kind}

        assert sorted(zip([face.digest for face in dataset.faces], dataset.names, strict=True)) == (
            sorted((self.sample.faces[row].digest, names[p]) for row, p in select("face").items())
        )
        cells = {int(cell.id): cell.person for cell in CELLS.read(contents.workspace)}
        assert cells == {number: names[person] for number, person in select("cell").items()}
        assert {int(run.id) for run in RUNS.read(contents.workspace)} == select("run").keys()
        assert contents.recipe["false_accept"] == version["rate", 0]

    def choose_person(self, version, choice):
        return list(get_names(version).items())[choice % len(get_names(version))]

    def create_edit(self, version, dataset, kind, choice):
        """Return the edited `dataset`, and the same edit as changes of `version`."""
        (person, name), number = self.choose_person(version, choice), next(self.numbers)
        if kind == "remove" and len(dataset.people) > 1:
            return dataset.remove_rows(dataset.get_rows(name)), {("name", person): None}
        new_name = f"Person{number}."
        if kind in ("rename", "remove"):
            edited = dataset.relabel_rows(dataset.get_rows(name), new_name)
            return edited, {("name", person): new_name}
        if kind == "add person":
            person, name = number, new_name
        changes = {("face", number): person, ("name", person): name}
        return dataset.add_faces([self.sample.faces[number]], [name]), changes

    def settle(self, window, expects_question):
        """Wait for `window`, and answer Merge. Nothing may be dropped before the question."""
        window.state.jobs.wait_until_idle()
        assert window.conflicts or not expects_question
        while window.conflicts:
            window.conflicts.pop().resolve()
            window.state.jobs.wait_until_idle()

    def write_window(self, window, committed):
        """Expect the window to write `committed` and then to merge the file into its view."""
        self.file, drops_change = merge_versions(window.base, committed, self.file)
        window.view, has_view_conflict = merge_versions(committed, window.view, self.file)
        window.base = self.file
        self.settle(window, drops_change or has_view_conflict)

    def change_view(self, window, changes, is_autosaved):
        before, window.view = window.view, update_version(window.view, changes)
        if is_autosaved:
            # The file keeps its name for a person whose rename is pending.
            changes = {k: v for k, v in changes.items() if k[0] != "name" or k not in window.base}
            self.write_window(window, update_version(window.base, changes))
        window.state.jobs.wait_until_idle()
        return before

    @rule(
        index=windows,
        kind=st.sampled_from(["add face", "add person", "rename", "remove"]),
        choice=choices,
    )
    def edit(self, index, kind, choice):
        window = self.windows[index]
        dataset, changes = self.create_edit(window.view, window.state.dataset, kind, choice)
        window.state.apply_edit(dataset)
        before = self.change_view(window, changes, is_autosaved=False)
        window.undo_steps.append((before, window.view, False))

    @rule(index=windows, kind=st.sampled_from(["add face", "add person"]), choice=choices)
    def name_face(self, index, kind, choice):
        window = self.windows[index]
        dataset, changes = self.create_edit(window.view, window.state.dataset, kind, choice)
        window.state.add_faces(dataset.faces[-1:], dataset.names[-1:])
        window.undo_steps.append((window.view, update_version(window.view, changes), True))
        self.change_view(window, changes, is_autosaved=True)

    @rule(index=windows, choice=choices)
    def record_attendance(self, index, choice):
        window, number = self.windows[index], next(self.numbers)
        person, name = self.choose_person(window.view, choice)
        cells = [*window.state.get_records(CELLS), Cell(str(number), name)]
        window.state.set_records(CELLS, cells, save=True)
        self.change_view(window, {("cell", number): person}, is_autosaved=True)

    @rule(index=windows, is_run=st.booleans())
    def change_run_or_rate(self, index, is_run):
        window, number = self.windows[index], next(self.numbers)
        if is_run:
            window.state.set_records(
                RUNS, [*window.state.get_records(RUNS), Run("", id=str(number))]
            )
        else:
            window.state.set_recipe(window.state.recipe.changed(false_accept=number / 1000))
        window.state.opener.update_recovery_file()
        self.change_view(
            window, {("run", number): 1} if is_run else {("rate", 0): number / 1000}, False
        )

    @precondition(lambda self: any(window.undo_steps for window in self.windows))
    @rule(index=windows)
    def undo(self, index):
        window = self.windows[index if self.windows[index].undo_steps else 1 - index]
        before, after, is_autosaved = window.undo_steps.pop()
        window.state.undo()
        changes = {
            key: value
            for key, value in get_changes(after, before).items()
            # A new person goes with their last face, and a rename restores no removed person.
            if key[0] != "name" or (value and (key in window.view or key not in after))
        }
        if get_names(update_version(window.view, changes)):
            self.change_view(window, changes, is_autosaved)
        window.state.jobs.wait_until_idle()

    @rule(index=windows)
    def save(self, index):
        window = self.windows[index]
        window.state.saver.save(self.path)
        self.write_window(window, window.view)
        assert not window.state.document.is_modified

    @rule(index=windows)
    def save_as(self, index):
        """All writers move to the copy, and the original must be left as it was."""
        window, original, content = self.windows[index], self.path, self.path.read_bytes()
        self.path = self.directory / f"{next(self.numbers)}.fwm"
        window.state.saver.save(self.path)
        window.state.jobs.wait_until_idle()
        assert original.read_bytes() == content
        self.file = window.base = window.view
        self.embedded_digests = set()
        self.discard(1 - index)
        self.script = Recognizer.load(self.path), self.file

    @rule(index=windows)
    def discard(self, index):
        self.windows[index].state.opener.delete_recovery_file()
        self.windows[index] = self.open_window()

    @rule(index=windows)
    def notice_changes(self, index):
        window = self.windows[index]
        window.state.saver.check_file()
        self.write_window(window, window.base)

    @rule(index=windows, kind=st.sampled_from(["none", "rename", "remove"]), choice=choices)
    def crash_and_recover(self, index, kind, choice):
        window = self.windows[index]
        if (path := window.state.opener._recovery_path) and path.exists():
            for each in path.parent.glob(f"{path.stem}.*"):
                each.rename(each.with_stem("999999999-1-a"))
        if kind != "none":
            self.run_command(kind, choice)
        state, conflicts = self.create_state()
        for path in sessions.find_orphaned_recovery_paths():
            state.opener.recover(path)
            break
        else:
            state.open(self.path)
        view, drops_change = merge_versions(window.base, window.view, self.file)
        self.windows[index] = recovered = Window(state, self.file, view, conflicts)
        self.settle(recovered, drops_change)

    @rule(kind=st.sampled_from(["rename", "remove"]), choice=choices)
    def run_command(self, kind, choice):
        (person, name), new_name = self.choose_person(self.file, choice), None
        if kind == "rename" or len(get_names(self.file)) == 1:
            kind, new_name = "rename", f"Person{next(self.numbers)}."
        arguments = ["people", kind, str(self.path), name, *filter(None, [new_name])]
        assert run_command_line(None, arguments) == 0
        before, self.file = self.file, update_version(self.file, {("name", person): new_name})
        if new_name is None:
            faces = [
                self.sample.faces[row]
                for _, row in get_changes(before, self.file)
                if before.get(("face", row)) == person
            ]
            for path in [self.path, *(self.directory / "data").rglob("*.*")]:
                content = path.read_bytes()
                assert name.encode() not in content
                assert not any(face.crop.tobytes() in content for face in faces)

    @rule(choice=choices)
    def watch_meeting(self, choice):
        (recognizer, version), number = self.script, next(self.numbers)
        person, name = self.choose_person(version, choice)
        update_workspace(
            self.path, lambda old: CELLS.add(old, [Cell(str(number), name)]), recognizer.dataset
        )
        self.file = update_version(self.file, {("cell", number): person})

    @rule(kind=st.sampled_from(["add face", "add person", "rename", "remove"]), choice=choices)
    def save_from_python(self, kind, choice):
        recognizer, base = self.script
        dataset, changes = self.create_edit(base, recognizer.dataset, kind, choice)
        edited, version = recognizer.with_dataset(dataset), update_version(base, changes)
        merged, drops_change = merge_versions(base, version, self.file)
        try:
            edited.save(self.path)
        except WorkbenchError as error:
            assert "changed by another program" in str(error)
            assert get_changes(base, self.file)
            self.script = Recognizer.load(self.path), self.file
        else:
            assert not drops_change
            self.file, self.script = merged, (edited, version)

    @rule(is_available=st.booleans())
    def set_network(self, is_available):
        os.environ["FACE_WORKBENCH_MODELS"] = str(self.networks[is_available])

    @invariant()
    def check_file_and_windows(self):
        stored = read_model(self.path)
        self.assert_equal(stored, self.file)
        embeddings = stored.fitted.arrays.get("embeddings", ()) if stored.fitted else ()
        digests = [face.digest for face in stored.dataset.faces]
        pairs = zip(digests, embeddings, strict=False)
        embedded_digests = {digest for digest, row in pairs if np.isfinite(row).all()}
        assert embedded_digests >= self.embedded_digests & set(digests)
        self.embedded_digests = embedded_digests
        for window in self.windows:
            self.assert_equal(window.state.document.current, window.view)


def test_no_interleaving_of_writers_loses_or_leaks_anything(
    sample, network, detector_directory, tmp_path_factory
):
    dataset = sample.select_rows(range(3 * FACES_PER_PERSON))
    for person in range(3):
        rows = range(person * FACES_PER_PERSON, (person + 1) * FACES_PER_PERSON)
        dataset = dataset.relabel_rows(rows, f"Person{person}.")
    Recognizer(dataset, RECIPE).save(template := tmp_path_factory.mktemp("template") / "team.fwm")
    networks = {False: detector_directory, True: network.parent}
    run_state_machine_as_test(
        lambda: Writers(sample, template, tmp_path_factory.mktemp("writers"), networks),
        settings=settings(
            max_examples=settings().max_examples // 6, stateful_step_count=40, phases=["generate"]
        ),
    )
