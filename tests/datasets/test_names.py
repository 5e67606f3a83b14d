import unicodedata
from pathlib import PurePosixPath, PureWindowsPath

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pathvalidate import is_valid_filename

from workbench import WorkbenchError
from workbench.datasets.names import (
    create_directory_names,
    decode_directory_name,
    encode_directory_name,
    normalize_name,
)


@given(st.text(min_size=1, max_size=20))
@example("../x")
@example("CON")
@example("<b>x</b>")
@example("=1+1")
@example("..")
@example("50%25")
@example("a%~2")
@example("a/\u200d")
def test_any_name_becomes_one_safe_directory_and_reads_back(text):
    try:
        name = normalize_name(text)
    except WorkbenchError:
        return
    directory = encode_directory_name(name)
    assert PurePosixPath(directory).parts == PureWindowsPath(directory).parts == (directory,)
    assert is_valid_filename(directory, platform="universal")
    assert not directory.startswith(".")
    assert decode_directory_name(directory) == name


def test_directories_differ_where_case_is_ignored():
    directories = create_directory_names(["Ann", "ann", "ANN", "Straße", "STRASSE"])
    assert len({directory.casefold() for directory in directories.values()}) == 5
    assert {decode_directory_name(each): each for each in directories.values()} == directories


def test_long_names_fit_255_bytes_and_stay_distinct():
    names = ["顔" * 255, "顔" * 254 + "x", "é" * 200, "É" * 200, "/" * 255]
    directories = create_directory_names(names).values()
    assert len({directory.casefold() for directory in directories}) == 5
    assert max(len(unicodedata.normalize("NFD", each).encode()) for each in directories) <= 255


def test_a_name_has_one_spelling_and_is_not_empty():
    assert normalize_name(" Zoe\u0308\u200b ") == "Zoë"
    assert normalize_name("Ann\N{NO-BREAK SPACE}Lee") == "Ann Lee"
    with pytest.raises(WorkbenchError, match="A name needs"):
        normalize_name("  ")
