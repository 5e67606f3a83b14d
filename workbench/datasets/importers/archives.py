"""Listing the files of zip and tar archives. Nothing is unpacked under a name of its own."""

import posixpath
import tarfile
import tempfile
import unicodedata
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from workbench.datasets.directories import FileTree, is_hidden
from workbench.datasets.images import MAX_FILE_BYTES
from workbench.datasets.listing import MAX_FILES
from workbench.utils import progress
from workbench.utils.errors import WorkbenchError

MAX_ARCHIVE_BYTES = 32 * 2**30

_ENCRYPTED_FLAG, _UTF8_FLAG = 0x1, 0x800


def _check_size(path: Path, file_count: int, byte_count: int) -> None:
    if file_count > MAX_FILES or byte_count > MAX_ARCHIVE_BYTES:
        raise WorkbenchError(
            f"{path} is past the limit of {MAX_FILES:,} files or "
            f"{MAX_ARCHIVE_BYTES >> 30} GB unpacked."
        )


def _split_member_name(name: str) -> tuple[str, ...]:
    """Return the components of a member's name; none for a hidden one."""
    parts = tuple(
        part for part in name.replace("\\", "/").split("/") if part not in ("", ".", "..")
    )
    return () if any(map(is_hidden, parts)) else parts


def _decode_component(raw: bytes) -> str:
    """Decode a zip name that declares no encoding.

    macOS and Linux write UTF-8, and Windows its OEM code page. The format's default, code page
    437, is trusted only where it gives accented Latin words; other bytes stay undecoded.
    """
    try:
        return raw.decode()
    except UnicodeDecodeError:
        text = raw.decode("cp437")
    accented = [index for index, character in enumerate(text) if not character.isascii()]
    is_latin = 2 * len(accented) < len(text) and all(
        unicodedata.name(text[index], "").startswith("LATIN")
        and (text[index].islower() or not text[:index][-1:].isalpha())
        for index in accented
    )
    return text if is_latin else raw.decode(errors="surrogateescape")


def _get_member_name(member: zipfile.ZipInfo) -> str:
    has_unicode_field = member.filename != member.orig_filename.replace("\\", "/")
    if member.flag_bits & _UTF8_FLAG or (has_unicode_field and "\\" not in member.filename):
        return member.filename
    return "/".join(map(_decode_component, member.filename.encode("cp437").split(b"/")))


@contextmanager
def open_zip(path: Path) -> Iterator[FileTree]:
    """List a zip file, whose members can be read until the block ends."""
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError) as error:
        raise WorkbenchError(f"{path} is not a readable zip file ({error}).") from error
    with archive:
        members = archive.infolist()
        _check_size(path, len(members), sum(member.file_size for member in members))
        if any(member.flag_bits & _ENCRYPTED_FLAG for member in members):
            raise WorkbenchError(f"{path} needs a password; unpack it first.")
        yield {
            parts: partial(archive.open, member)
            for member in members
            if not member.filename.endswith(("/", "\\"))
            and (parts := _split_member_name(_get_member_name(member)))
        }


def _copy_members(path: Path, copy: zipfile.ZipFile) -> FileTree:
    """Copy the members of a tar, which has no random access if it is compressed."""
    files: FileTree = {}
    links: dict[tuple[str, ...], tuple[str, ...]] = {}
    byte_count = 0
    with tarfile.open(path, encoding="utf-8") as archive:
        for member_count, member in enumerate(archive, 1):
            progress.report_progress("Reading the archive")
            byte_count += member.size
            _check_size(path, member_count, byte_count)
            if not (parts := _split_member_name(member.name)):
                continue
            if member.islnk() or member.issym():
                base = posixpath.dirname(member.name) if member.issym() else ""
                target = posixpath.normpath(posixpath.join(base, member.linkname))
                links[parts] = _split_member_name(target)
            elif member.isfile() and (stream := archive.extractfile(member)):
                copy.writestr(name := str(member_count), stream.read(MAX_FILE_BYTES + 1))
                files[parts] = partial(copy.open, name)
        # tarfile takes a damaged header for the end; reading on also verifies the checksum.
        assert archive.fileobj
        archive.fileobj.seek(archive.offset)
        if archive.fileobj.read(2**20)[: tarfile.BLOCKSIZE] != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("damaged or truncated")
    return files | {link: files[target] for link, target in links.items() if target in files}


@contextmanager
def open_tar(path: Path) -> Iterator[FileTree]:
    """List a plain or compressed tar file, whose members can be read until the block ends."""
    with tempfile.TemporaryFile() as stream, zipfile.ZipFile(stream, "w") as copy:
        try:
            files = _copy_members(path, copy)
        except WorkbenchError, progress.Cancelled:
            raise
        except Exception as error:  # Each decompressor has its own exception types.
            cause = str(error).partition("\n")[0].rstrip(":") or type(error).__name__
            raise WorkbenchError(
                f"{path} is not a readable tar archive ({cause}); if it is one compressed file, "
                "unpack it first."
            ) from error
        yield files
