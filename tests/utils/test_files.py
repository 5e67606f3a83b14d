import errno
import io
import os
import stat
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from workbench import WorkbenchError
from workbench.utils.file_kinds import check_output_path
from workbench.utils.files import atomic_write, remove_stale_temporary_files, write_text
from workbench.utils.locks import lock_file


def create_zip(member_name):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(member_name, "{}")
    return stream.getvalue()


def encode_image(image_format):
    Image.fromarray(np.zeros((4, 4), np.uint8)).save(stream := io.BytesIO(), image_format)
    return stream.getvalue()


CONTENTS = {
    "model": create_zip("model.json"),
    "npz": create_zip("features.npy"),
    "zip": create_zip("ann/1.png"),
    "png": encode_image("PNG"),
    "jpg": encode_image("JPEG"),
    "pdf": b"%PDF-1.4",
    "svg": b'<?xml version="1.0"?>\n<svg/>',
    "html": b"<!doctype html>",
    "recipe": b'{"version": 1, "method": "dcv"}',
    "text": b"Notes",
}


def write_bytes(path, content):
    with atomic_write(path) as stream:
        stream.write(content)


@pytest.mark.parametrize("existing_kind", CONTENTS)
def test_a_file_is_replaced_only_by_its_own_kind(tmp_path, existing_kind):
    path = tmp_path / "output"
    path.write_bytes(CONTENTS[existing_kind])
    for kind, content in CONTENTS.items():
        if kind != existing_kind:
            with pytest.raises(WorkbenchError, match="exists and is not a"):
                write_bytes(path, content)
    assert path.read_bytes() == CONTENTS[existing_kind]
    write_bytes(path, CONTENTS[existing_kind] + b" ")
    assert path.read_bytes() == CONTENTS[existing_kind] + b" "
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("team.fwm", CONTENTS["model"], "recipe"),
        ("team.csv", CONTENTS["model"], "csv"),
        ("photo.fwm", CONTENTS["jpg"], "model"),
        ("package.json", b'{"version": "1.0"}', "recipe"),
        ("script.py", b"print(1)", "csv"),
    ],
)
def test_the_output_path_is_checked_before_the_work(tmp_path, name, content, kind):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(WorkbenchError, match=f"is not a {kind} file"):
        check_output_path(tmp_path / name, kind)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_table_does_not_replace_a_dataset_list(tmp_path, encoding):
    (tmp_path / "list.csv").write_text("ann/1.jpg;Ann\n", encoding)
    with pytest.raises(WorkbenchError, match="lists images"):
        write_text(tmp_path / "list.csv", "path,name\na.jpg,Ann\n")
    for name in ("a", "b"):
        write_text(tmp_path / "result.csv", f"path,name\n{name}.jpg,Ann\n")
    assert "b.jpg" in (tmp_path / "result.csv").read_text()


@pytest.mark.parametrize(
    "text",
    [
        "2\t1\nAnn_Lee\t1\t2\nAnn_Lee\t1\tBob_Ray\t3\n",
        "Ann Lee 1 2\r\n\r\nAnn Lee 1 Bob Ray 3\r\n",
        '\ufeffname1,imagenum1,imagenum2,\n"Ann",1,2,\n4,1,5,3\n',
        "subject01.happy;1\n",
    ],
)
def test_a_table_replaces_neither_a_pair_list_nor_a_list_of_files_without_a_suffix(tmp_path, text):
    (tmp_path / "subject01.happy").touch()
    (path := tmp_path / "list.csv").write_bytes(text.encode())
    with pytest.raises(WorkbenchError, match="exists and lists"):
        write_text(path, "path,name\na.jpg,Ann\n")
    assert path.read_bytes() == text.encode()


def test_a_table_replaces_a_result_with_other_columns(tmp_path):
    for text in ("Recipe,1,2\nDCV,98.5,99.0\n", "Name,Present\nAnn,3\n", "Recipe,3\n"):
        write_text(tmp_path / "result.csv", text)
    assert (tmp_path / "result.csv").read_text() == "Recipe,3\n"


def test_an_export_replaces_neither_a_photo_nor_a_dataset_of_its_format(tmp_path):
    Figure().savefig(figure := io.BytesIO(), format="png")
    for name, old, new in (
        ("1.png", CONTENTS["png"], figure.getvalue()),
        ("faces.npz", create_zip("images.npy"), CONTENTS["npz"]),
    ):
        (tmp_path / name).write_bytes(old)
        with pytest.raises(WorkbenchError, match="choose another output name"):
            write_bytes(tmp_path / name, new)
        assert (tmp_path / name).read_bytes() == old
        for _ in range(2):
            write_bytes(tmp_path / f"new-{name}", new)


def test_a_missing_directory_or_a_directory_as_output_is_named(tmp_path):
    with pytest.raises(WorkbenchError, match="absent does not exist"):
        write_text(tmp_path / "absent/a.txt", "a")
    with pytest.raises(WorkbenchError, match="not a regular file"):
        write_text(tmp_path, "a")


def test_the_longest_file_name_is_written_privately(tmp_path):
    write_text(path := tmp_path / ("顔" * 83 + ".txt"), "a")
    assert os.name == "nt" or stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_full_disk_leaves_the_earlier_file(tmp_path, monkeypatch):
    def fail_to_sync(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_text(path := tmp_path / "a.txt", "old")
    monkeypatch.setattr(os, "fsync", fail_to_sync)
    with pytest.raises(WorkbenchError, match="No space left"):
        write_text(path, "new")
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot sync a directory.")
def test_the_file_and_then_its_directory_are_synced(tmp_path, monkeypatch):
    synced_types = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced_types.append(stat.S_IFMT(os.fstat(fd)[0])))
    write_text(tmp_path / "a.txt", "a")
    assert synced_types == [stat.S_IFREG, stat.S_IFDIR]


def test_a_transient_windows_lock_is_retried(tmp_path, monkeypatch):
    sharing_violation = PermissionError(errno.EACCES, "The file is in use")
    sharing_violation.winerror = 32
    errors, real_replace = [sharing_violation] * 2, Path.replace

    def replace_when_unlocked(temporary_file, target):
        if errors:
            raise errors.pop()
        return real_replace(temporary_file, target)

    monkeypatch.setattr(Path, "replace", replace_when_unlocked)
    write_text(tmp_path / "a.txt", "a")
    assert (tmp_path / "a.txt").read_text() == "a"


def test_a_file_that_another_program_holds_on_windows_is_named_with_the_cure(tmp_path, monkeypatch):
    def deny_access(temporary_file, target):
        error = PermissionError(errno.EACCES, "Access is denied")
        error.winerror = 5
        raise error

    write_text(path := tmp_path / "a.txt", "old")
    monkeypatch.setattr(Path, "replace", deny_access)
    monkeypatch.setattr("time.sleep", lambda _: None)
    with pytest.raises(WorkbenchError, match=r"another program has it open.*Close it"):
        write_text(path, "new")
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


INCREMENT_SCRIPT = """
import pathlib, sys
from workbench.utils.files import write_text
from workbench.utils.locks import lock_file
path = pathlib.Path(sys.argv[1])
for _ in range(25):
    with lock_file(path):
        write_text(path, str(int(path.read_text()) + 1))
"""


def test_concurrent_processes_lose_no_update_and_leave_no_lock_file(tmp_path):
    write_text(path := tmp_path / "count.txt", "0")
    command = [sys.executable, "-c", INCREMENT_SCRIPT, path]
    assert [process.wait() for process in [subprocess.Popen(command) for _ in range(4)]] == [0] * 4
    assert (path.read_text(), list(tmp_path.iterdir())) == ("100", [path])


def test_concurrent_saves_to_one_path_all_succeed(tmp_path):
    texts = [str(index) * 1000 for index in range(8)]
    with ThreadPoolExecutor(8) as executor:
        list(executor.map(write_text, [tmp_path / "a.txt"] * 8, texts))
    assert (tmp_path / "a.txt").read_text() in texts


def test_a_held_lock_excludes_other_threads_and_protects_its_temporary_file(tmp_path):
    path, errors = tmp_path / "a.txt", []

    def compete_for_lock():
        remove_stale_temporary_files(path)
        try:
            with lock_file(path, timeout=0):
                pass
        except WorkbenchError as error:
            errors.append(str(error))

    with atomic_write(path) as stream:
        (thread := threading.Thread(target=compete_for_lock)).start()
        thread.join()
        stream.write(b"a")
    assert errors == [f"{path} is locked by another program."]
    assert path.read_text() == "a"


KILLED_SAVE_SCRIPT = """
import os, pathlib, sys
from workbench.utils.files import atomic_write
with atomic_write(pathlib.Path(sys.argv[1])) as stream:
    stream.write(b"new")
    stream.flush()
    os._exit(9)
"""


@pytest.mark.parametrize(
    "clean_up", [remove_stale_temporary_files, lambda path: write_text(path, "old")]
)
def test_a_killed_save_leaves_the_earlier_file_and_is_cleaned_up(tmp_path, clean_up):
    write_text(path := tmp_path / "a.txt", "old")
    assert subprocess.call([sys.executable, "-c", KILLED_SAVE_SCRIPT, path]) == 9
    assert path.read_text() == "old"
    assert len(list(tmp_path.glob(".*.draft"))) == 1
    clean_up(path)
    assert list(tmp_path.iterdir()) == [path]
