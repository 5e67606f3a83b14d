"""People's names: normalized, and encoded as directory names."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from urllib.parse import unquote

lazy from pathvalidate import is_valid_filename

from workbench.utils.errors import WorkbenchError

MAX_NAME_LENGTH = 255
MAX_DIRECTORY_BYTES = 255

_BLANK_CATEGORIES = ("Cc", "Zs")  # Control characters, and spaces such as the no-break space.
_INVISIBLE = dict.fromkeys([0x200B, 0x2060, 0xFEFF])  # Zero-width spaces, from pasted text.
_UNSAFE = re.compile(r'[<>:"/\\|?*%]|^[.@_$]|\.$')
_CASE_SUFFIX = re.compile(r"%~\d+$")


def normalize_name(name: str) -> str:
    """Return the one spelling of `name`: macOS stores "ë" as two code points, others as one."""
    if not isinstance(name, str):
        raise WorkbenchError(f"name must be a string; got {name!r}.")
    if not (name.isascii() and name.isprintable()):
        name = "".join(
            " " if unicodedata.category(character) in _BLANK_CATEGORIES else character
            for character in name.translate(_INVISIBLE)
        )
        name = unicodedata.normalize("NFC", name.encode(errors="replace").decode())
    name = name.strip()
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise WorkbenchError(f"A name needs 1 to {MAX_NAME_LENGTH} characters; got {len(name)}.")
    return name


def is_undecodable(text: str) -> bool:
    """Return whether `text` holds the surrogates that stand for bytes that are not UTF-8."""
    return not text.isascii() and any("\ud800" <= character <= "\udfff" for character in text)


def escape_undecodable(text: str) -> str:
    r"""Return `text` with each byte that is not UTF-8 written as \xNN."""
    return re.sub("[\ud800-\udfff]", lambda match: f"\\x{ord(match[0]) & 0xFF:02x}", text)


def _percent_encode(text: str) -> str:
    return "".join(f"%{byte:02X}" for byte in text.encode())


def encode_directory_name(name: str) -> str:
    """Return one path component that is valid on every system.

    `decode_directory_name` reads it back, unless it had to be truncated.
    """
    directory = _UNSAFE.sub(lambda match: _percent_encode(match[0]), name)
    if not is_valid_filename(directory[:40] + "x" * (len(directory) > 40), platform="universal"):
        directory = _percent_encode(directory[0]) + directory[1:]  # Reserved on Windows, as CON is.
    limit = MAX_DIRECTORY_BYTES - 8  # Leaves room for the suffix of `create_directory_names`.

    def count_bytes(text: str) -> int:
        return len(unicodedata.normalize("NFD", text).encode())  # As HFS+ stores it.

    if count_bytes(directory) > limit:
        suffix = "~" + hashlib.sha256(name.encode()).hexdigest()[:8]
        while count_bytes(directory + suffix) > limit:
            directory = directory[:-1]
        directory = re.sub("%.?$", "", directory) + suffix
    return directory


def create_directory_names(names: Iterable[str]) -> dict[str, str]:
    """Map each name to a directory name, all distinct on file systems that ignore case."""
    directories: dict[str, str] = {}
    counts: dict[str, int] = {}
    for name in sorted(set(names)):
        directory = encode_directory_name(name)
        key = unicodedata.normalize("NFD", directory).upper().casefold()
        counts[key] = counts.get(key, 0) + 1
        directories[name] = directory if counts[key] == 1 else f"{directory}%~{counts[key]}"
    return directories


def decode_directory_name(directory: str) -> str:
    """Return the name that `directory` encodes, or `directory` if it is no such encoding."""
    if "%" not in directory or is_undecodable(directory):
        return directory
    encoded = unicodedata.normalize("NFC", _CASE_SUFFIX.sub("", directory))
    name = unquote(encoded)
    is_encoding = name.strip() and min(name) >= " " and encode_directory_name(name) == encoded
    return name if is_encoding else directory
