"""Named face regions in XMP: the Metadata Working Group's schema, and Microsoft's."""

from collections.abc import Iterator
from xml.etree import ElementTree

from workbench.datasets.images import ImageHeader
from workbench.datasets.listing import Box

_MWG = "{http://www.metadataworkinggroup.com/schemas/regions/}"
_AREA = "{http://ns.adobe.com/xmp/sType/Area#}"
_DIMENSIONS = "{http://ns.adobe.com/xap/1.0/sType/Dimensions#}"
_MICROSOFT = "{http://ns.microsoft.com/photo/1.2/t/Region#}"
_ITEM = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}li"


def _get_property(element: ElementTree.Element, name: str) -> str:
    """Return a property below `element`, which RDF writes as an attribute or as an element."""
    values = (own.text if own.tag == name else own.get(name) for own in element.iter())
    return next(filter(None, values), "").strip()


def _orient_box(box: Box, orientation: int) -> Box:
    """Map a box in the stored image to the upright one, for an EXIF `orientation`."""
    left, top, width, height = box
    if orientation >= 5:
        left, top, width, height = top, left, height, width
    if orientation in (2, 3, 6, 7):
        left = 1 - left - width
    if orientation in (3, 4, 7, 8):
        top = 1 - top - height
    return left, top, width, height


def read_regions(xmp: bytes, header: ImageHeader) -> Iterator[tuple[str, Box]]:
    """Yield the name and the upright box of each tagged face."""
    root, orientation = ElementTree.fromstring(xmp.rstrip(b"\0")), header.orientation
    width, height = (float(_get_property(root, _DIMENSIONS + side) or 0) for side in "wh")
    if (width - height) * (header.size[0] - header.size[1]) < 0:
        orientation = 1  # Against the standard, the regions were measured on the upright image.
    items = list(root.iter(_ITEM))
    tagged = [item for item in items if _get_property(item, f"{_MWG}Name")]
    for item in tagged:
        area = [_get_property(item, _AREA + key) for key in "xywh"]
        if all(area) and _get_property(item, f"{_MWG}Type") in ("Face", ""):
            x, y, width, height = map(float, area)
            box = x - width / 2, y - height / 2, width, height
            yield _get_property(item, f"{_MWG}Name"), _orient_box(box, orientation)
    for item in () if tagged else items:  # digiKam writes each face in both schemas.
        name = _get_property(item, f"{_MICROSOFT}PersonDisplayName")
        if name and (rectangle := _get_property(item, f"{_MICROSOFT}Rectangle")):
            left, top, width, height = map(float, rectangle.split(","))
            yield name, _orient_box((left, top, width, height), orientation)
