"""Faces that a photo manager tagged."""

import numpy as np
import pytest
from PIL import ExifTags, Image
from pillow_heif import register_heif_opener

from testkit.images import create_photo, get_sample_image
from workbench.datasets.listing import ImportOptions

BOXES = {"Zoë Lee": (60, 110, 244, 334), "Bob": (360, 110, 498, 278)}
# For each EXIF orientation, the operation that gives the stored image from the upright one.
STORING = {2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE"}
STORING |= {6: "ROTATE_90", 7: "TRANSVERSE", 8: "ROTATE_270"}
PACKET = """<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/"><r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<r:Description xmlns:m="http://www.metadataworkinggroup.com/schemas/regions/"
 xmlns:a="http://ns.adobe.com/xmp/sType/Area#"
 xmlns:d="http://ns.adobe.com/xap/1.0/sType/Dimensions#"
 xmlns:p="http://ns.microsoft.com/photo/1.2/t/Region#"><m:Regions r:parseType="Resource">
<m:AppliedToDimensions d:w="{}" d:h="{}"/><m:RegionList><r:Bag>{}</r:Bag></m:RegionList>
</m:Regions></r:Description></r:RDF></x:xmpmeta><?xpacket end="w"?>"""
ATTRIBUTES = """<r:li><r:Description m:Name="{name}" m:Type="Face">
<m:Area a:x="{x}" a:y="{y}" a:w="{w}" a:h="{h}"/></r:Description></r:li>"""
ELEMENTS = """<r:li r:parseType="Resource"><m:Name>{name}</m:Name><m:Area r:parseType="Resource">
<a:x>{x}</a:x><a:y>{y}</a:y><a:w>{w}</a:w><a:h>{h}</a:h></m:Area></r:li>"""
MICROSOFT = '<r:li p:PersonDisplayName="{name}" p:Rectangle="{left}, {top}, {w}, {h}"/>'


def store_image(image, orientation):
    return image.transpose(Image.Transpose[STORING[orientation]]) if orientation > 1 else image


def create_packet(template, orientation=1, boxes=BOXES):
    items = []
    for name, box in boxes.items():
        mask = Image.new("L", (640, 480))
        mask.paste(255, box)
        mask = store_image(mask, orientation)
        left, top, right, bottom = np.array(mask.getbbox()) / np.tile(mask.size, 2)
        area = {"x": (left + right) / 2, "y": (top + bottom) / 2, "w": right - left}
        items.append(template.format(name=name, left=left, top=top, h=bottom - top, **area))
    return PACKET.format(*mask.size, "".join(items)).encode()


def write_photo(path, index, orientation=1, **options):
    photo, exif = create_photo(get_sample_image(0, index), get_sample_image(1, index)), Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    path.parent.mkdir(exist_ok=True)
    store_image(photo, orientation).save(path, exif=exif, **options)


def assert_faces(dataset, index=0):
    assert dataset.names == tuple(BOXES)
    expected = [np.ravel(get_sample_image(person, index)) for person in (0, 1)]
    actual = [face.portrait[..., 0].ravel() for face in dataset.faces]
    assert np.corrcoef(actual, expected)[:2, 2:].argmax(axis=1).tolist() == [0, 1]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_regions_follow_the_exif_orientation(source, orientation):
    write_photo(source.root / "a.jpg", 0, orientation, xmp=create_packet(ATTRIBUTES, orientation))
    assert_faces(source.load())


@pytest.mark.parametrize("name", ["a.webp", "a.heic"])
def test_regions_are_read_from_other_formats(source, name):
    register_heif_opener()
    write_photo(source.root / name, 0, 6, xmp=create_packet(ATTRIBUTES, 6))
    assert_faces(source.load())


def test_regions_that_were_measured_upright_are_not_rotated_again(source):
    write_photo(source.root / "a.jpg", 0, 6, xmp=create_packet(ATTRIBUTES))
    assert_faces(source.load())


@pytest.mark.parametrize(
    ("template", "image", "sidecar"),
    [
        (ELEMENTS, "a.JPG", "a.JPG.xmp"),
        (MICROSOFT, "a.tif", "a.XMP"),
        (ATTRIBUTES + MICROSOFT, "a.png", "a.xmp"),
    ],
)
def test_a_sidecar_in_any_schema_gives_the_tagged_people(source, template, image, sidecar):
    write_photo(source.root / image, 0, 8)
    (source.root / sidecar).write_bytes(create_packet(template, 8))
    assert_faces(source.load())


def test_untagged_photos_and_regions_without_a_face_are_listed(source, network):
    boxes = BOXES | {"Cy": (520, 350, 620, 460)}
    write_photo(source.root / "Wedding/IMG_1.jpg", 0, xmp=create_packet(ATTRIBUTES, boxes=boxes))
    write_photo(source.root / "Picnic/IMG_2.jpg", 1)
    dataset = source.load()
    assert_faces(dataset)
    assert [each.reason for each in dataset.skipped] == ["it has no label", "no face was found"]


def test_a_tagged_bystander_never_takes_the_directorys_name(source):
    write_photo(source.root / "Ann/a.jpg", 0, xmp=create_packet(ATTRIBUTES))
    dataset = source.load(options=ImportOptions("^([^/]+)/"))
    assert (dataset.names, dataset.metadata_counts) == (("Ann",), {})
