"""Lists of images, and label files among the images."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from testkit.images import create_photo, get_sample_image
from workbench import AmbiguousLabelsError, WorkbenchError
from workbench.datasets.importers.list_files import decode_text
from workbench.datasets.importers.sources import open_listing
from workbench.datasets.listing import ImportOptions

PATH = "my images/{row}.png"
LISTS = {
    "opencv": ("", PATH + ";{name}"),
    "quoted": ("", f'"{PATH}","{{name}}"'),
    "tabs": ("", PATH + "\t{name}"),
    "pipes": ("", PATH + " | {name}"),
    "spaces": ("", PATH + " {name}"),
    "name first": ("", "{name};" + PATH),
    "heading": ("path,label", PATH + ",{name}"),
    "foreign heading": ("Bild;Wer", PATH + ";{name}"),
    "reversed heading": ("Name;File", "{name};" + PATH),
    "excel": ("\ufeffsep=;\nClass 7B;;\n;;\nPath;Label;", PATH + ";{name};\n;;"),
    "padded": ("# faces", f" {PATH} ; {{name}} \n"),
    "backslashes": ("", ".\\my images\\{row}.png;{name}"),
    "class column": ("photo;class;name", PATH + ";{team};{name}"),
    "id column": ("id;path;full name", "{row};" + PATH + ";{name}"),
    "name is the file": ("name,path,label", "{row}.png," + PATH + ",{name}"),
    "number and name": ("path,label,name", PATH + ",{number},{name}"),
    "pandas index": (",file,person,sex", "{row}," + PATH + ",{name},{sex}"),
    "three bare columns": ("", "{row};" + PATH + ";{name}"),
    "bare partition": ("", PATH + ",{partition},{name}"),
    "line break in a cell": ("path,note,name", PATH + ',"seen\ntwice",{name}'),
    "file names of a subdirectory": ("filename,label", "{row}.png,{name}"),
    "moved from another computer": ("", "C:\\Users\\x\\my images\\{row}.png;{name}"),
    "one-hot": ("filename, ann, bob, cy", PATH + ", {one_hot}"),
}


@pytest.mark.parametrize(("heading", "line"), LISTS.values(), ids=list(LISTS))
def test_a_list_gives_the_people_of_the_clean_list(source, heading, line):
    source.write_images(PATH)
    dataset = source.load(source.write_list(heading, line, newline="\r\n"))
    assert (dataset.names, dataset.skipped) == (tuple(source.format_lines("{name}")), ())
    assert [face.source for face in dataset.faces] == source.format_lines(PATH)


def test_absolute_paths_are_stored_relative(source, tmp_path):
    source.write_images("{name}/{index}.png")
    (tmp_path / "lists").mkdir()
    line = f"{source.root}/{{name}}/{{index}}.png;{{name}}"
    dataset = source.load(source.write_list("", line, "../lists/a.txt"))
    assert [face.source for face in dataset.faces] == source.format_lines("{name}/{index}.png")


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        (("Zoë", "José", "顔"), "utf-8"),
        (("Boë Nänö-Doçfüsä", "Zoë Müller", "José"), "utf-8"),
        (("Zoë", "José", "顔"), "utf-16"),
        (("Zoë", "José", "Müller"), "cp1252"),
        (("Renée", "Bob", "Cy"), "cp1252"),
        (("Søren", "François", "Peña"), "cp1252"),
        (("Иван", "Мария", "Ольга"), "cp1251"),
        (("张伟", "王芳", "李娜"), "gb18030"),
    ],
)
def test_text_is_decoded_as_spreadsheets_encode_it(names, encoding):
    text = "path;name\r\n" + "".join(f"img/{row}.png;{names[row // 4]}\r\n" for row in range(12))
    assert decode_text(text.encode(encoding)) == text


@pytest.mark.parametrize("line", ["{row}.png {full_name}", "{full_name} {row}.png"])
def test_names_of_several_words_survive_a_space_delimiter(source, line):
    source.write_images("{row}.png")
    path = source.write_list("", line)
    path.write_text(path.read_text().replace("_", " "))
    assert list(source.load(path).people) == ["John Lee", "John Smith", "Mary Ann Lee"]


@pytest.mark.parametrize(
    "heading", ["photo;first name;last name", "File;Name;Surname", "Foto;Vorname;Name"]
)
def test_given_and_family_name_columns_are_joined(source, heading):
    source.write_images("{row}.png")
    path = source.write_list(heading, "{row}.png;{team};{title}")
    assert list(source.load(path).people) == ["blue Bob", "blue Cy", "red Ann"]


@pytest.mark.parametrize("heading", ["", "Plik;Name;Nazwisko"])
def test_a_shared_given_name_joins_nobody_under_unknown_headings(source, network, heading):
    source.write_images("{row}.png")
    assert len(source.load(source.write_list(heading, "{row}.png;Ann;{title}")).people) == 3


@pytest.mark.parametrize(
    ("heading", "cells"), [("", ""), ("path,class", ",7B"), ("path,id", ",{row}")]
)
def test_a_list_without_names_is_read_like_a_directory(source, heading, cells):
    source.write_images("{name}/{index}.png")
    path = source.write_list(heading, "{name}/{index}.png" + cells)
    assert source.load(path).people == source.get_people()


def test_other_columns_become_metadata_and_any_can_be_chosen(source):
    source.write_images("{row}.png")
    path = source.write_list("path;name;Sex;split", "{row}.png;{name};{sex};{partition}")
    counts = source.load(path).metadata_counts
    assert counts["Sex"] == {"female": 4, "male": 8}
    assert counts["partition"] == {"train": 6, "test": 6}
    for column in ("sex", "3"):
        dataset = source.load(path, options=ImportOptions(label_column=column))
        assert dataset.people == counts["Sex"]
    with pytest.raises(WorkbenchError, match="the columns are name, Sex, split"):
        source.load(path, options=ImportOptions(label_column="age"))


def test_two_plausible_columns_raise_a_question(source):
    source.write_images("{row}.png")
    path = source.write_list("path;person;subject", "{row}.png;a{half};b{parity}")
    with pytest.raises(AmbiguousLabelsError, match=r"--label-column \w+ .*; or --label-column"):
        source.load(path)


def test_an_unusable_line_is_named_by_its_number_with_an_example(source):
    source.write_images("{row}.png")
    lines = ["1.png,Ann", "what is this", "5.png,Bob", "6.png,Lee, Bob", "x.png,Bob", "2.png,Ann"]
    (source.root / "list.txt").write_text("\n".join(lines))
    dataset = source.load(source.root / "list.txt")
    assert dataset.people == {"Ann": 2, "Bob": 1}
    assert [each.reason[:6] for each in dataset.skipped] == ["line 2", "line 4", "line 5"]
    assert all("faces/ann/1.jpg;Ann" in each.reason for each in dataset.skipped)


def test_lists_in_a_directory_give_its_labels_and_partitions(source):
    source.write_images("images/{row}.png")
    lines = source.format_lines("images/{row}.png {name}")
    (source.root / "train.txt").write_text("\n".join(lines[::2]))
    (source.root / "test.txt").write_text("\n".join(lines[1::2]))
    (source.root / "README.txt").write_text("Three people.")
    dataset = source.load()
    assert dataset.people == source.get_people()
    assert dataset.metadata_counts == {"partition": {"train": 6, "test": 6}}


def test_roboflow_augmentations_of_one_image_share_a_group(source):
    name = "img{number}{half}_png.rf.{row}a.png"
    source.write_images("train/" + name)
    source.write_list("filename, ann, bob, cy", name + ",{one_hot}", "train/_classes.csv")
    dataset = source.load()
    assert (dataset.people, len(set(dataset.groups))) == (source.get_people(), 6)


def write_coco(root, files, boxes):
    document = {
        "categories": [{"id": index, "name": name} for index, name in enumerate(boxes)],
        "images": [{"id": f, "file_name": f, "width": 640, "height": 480} for f in files],
        "annotations": [
            {"image_id": file, "category_id": index, "bbox": [x0, y0, x1 - x0, y1 - y0]}
            for file in files
            for index, (x0, y0, x1, y1) in enumerate(boxes.values())
        ],
    }
    (root / "images/_annotations.coco.json").write_text(json.dumps(document))


def write_tensorflow(root, files, boxes):
    lines = [
        f"{f},640,480,{n},{','.join(map(str, box))}" for f in files for n, box in boxes.items()
    ]
    heading = "filename,width,height,class,xmin,ymin,xmax,ymax"
    (root / "images/_annotations.csv").write_text("\n".join([heading, *lines]))


def write_voc(root, files, boxes):
    corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    objects = "".join(
        f"<object><name>{name}</name><bndbox>{corners.format(*box)}</bndbox></object>"
        for name, box in boxes.items()
    )
    for file in files:
        (root / "images" / file).with_suffix(".xml").write_text(
            f"<annotation><size><width>640</width><height>480</height></size>{objects}</annotation>"
        )


def write_yolo(root, files, boxes):
    (root / "data.yaml").write_text(f"nc: 2\nnames: {list(boxes)}")
    (root / "labels").mkdir()
    lines = [
        f"{index} {(x0 + x1) / 1280} {(y0 + y1) / 960} {(x1 - x0) / 640} {(y1 - y0) / 480}"
        for index, (x0, y0, x1, y1) in enumerate(boxes.values())
    ]
    for file in files:
        (root / "labels" / file).with_suffix(".txt").write_text("\n".join(lines))


@pytest.mark.parametrize("write_labels", [write_coco, write_tensorflow, write_voc, write_yolo])
def test_a_detection_export_gives_the_face_in_each_box(source, write_labels):
    files = ["a.png", "b.png"]
    (source.root / "images").mkdir()
    for index, file in enumerate(files):
        photo = create_photo(get_sample_image(0, index), get_sample_image(1, index))
        photo.save(source.root / "images" / file)
    write_labels(source.root, files, {"Ann": (60, 110, 244, 334), "Bob": (360, 110, 498, 278)})
    dataset = source.load()
    assert dataset.names == ("Ann", "Bob", "Ann", "Bob")
    assert (len(set(dataset.groups)), dataset.flags) == (4, {})


FRAGMENTS = [b"1.png", b"5.png", b";", b",", b"\t", b" ", b"\n", b'"', b"path", b"name", b"1", b"#"]


@given(st.lists(st.sampled_from(FRAGMENTS) | st.binary(max_size=4), max_size=30))
def test_any_list_is_listed_or_refused_by_name(source, fragments):
    for name in ("1.png", "5.png"):
        (source.root / name).touch()
    (source.root / "list.txt").write_bytes(b"".join(fragments))
    try:
        with open_listing(source.root / "list.txt") as listing:
            assert {entry.source for entry in listing.entries} in (
                {"1.png"},
                {"5.png"},
                {"1.png", "5.png"},
            )
    except WorkbenchError as error:
        assert "list.txt" in str(error)


@pytest.mark.parametrize("opens_directory", [False, True])
@pytest.mark.parametrize(
    ("prefix", "encoding", "has_note"),
    [
        ("Łukasz", "cp1250", True),
        ("Иван", "cp1251", True),
        ("山田", "cp932", True),
        ("张伟", "gbk", True),
        ("Zoë", "cp1252", True),
        ("Zoe", "cp1252", False),
        ("Łukasz", "utf-8-sig", False),
        ("Łukasz", "utf-16", False),
    ],
)
def test_a_legacy_code_page_gives_a_note(source, prefix, encoding, has_note, opens_directory):
    source.write_images("{row}.png")
    path = source.write_list("path;name", f"{{row}}.png;{prefix} {{name}}", encoding=encoding)
    dataset = source.load(source.root if opens_directory else path)
    if has_note:
        (note,) = dataset.notes
        match = re.fullmatch(r"list\.csv .* decoded as (\w+), .* CSV UTF-8\.", note)
        assert dataset.names[0] in path.read_bytes().decode(match[1])
    else:
        assert (dataset.names[0], dataset.notes) == (f"{prefix} ann", ())


def test_paths_in_a_misread_code_page_give_an_error_that_names_it(source):
    source.write_images("Łódź/{row}.png")
    with pytest.raises(WorkbenchError, match=r"decoded as \w+, .* CSV UTF-8"):
        source.load(source.write_list("", "Łódź/x/{row}.png;{name}", encoding="cp1250"))


@pytest.mark.parametrize("opens_directory", [False, True])
def test_a_long_list_gives_the_few_images_that_are_there(source, opens_directory):
    source.write_images("img/0001{row:02}.jpg")
    rows = range(1, 25_000)
    lines = [f"{row:06}.jpg {(row - 1) // 4}" for row in rows]
    (source.root / "identity_CelebA.txt").write_text("\n".join(lines))
    lines = ["24999", "image_id x_1 y_1", *(f"{row:06}.jpg {row % 5} {row % 3}" for row in rows)]
    (source.root / "list_bbox_celeba.txt").write_text("\n".join(lines))
    dataset = source.load(source.root if opens_directory else source.root / "identity_CelebA.txt")
    assert dataset.people == {"25": 4, "26": 4, "27": 4}
    assert len(dataset.skipped) <= 101
