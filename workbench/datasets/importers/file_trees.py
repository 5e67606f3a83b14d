"""The images of a directory or an archive."""

from collections import Counter
from pathlib import Path, PurePosixPath

lazy from natsort import natsorted

from workbench.datasets.directories import FileTree
from workbench.datasets.images import IMAGE_SUFFIXES, is_image
from workbench.datasets.importers.annotations import Annotation, read_annotations
from workbench.datasets.importers.formats import describe_contents
from workbench.datasets.listing import Entry, Listing, Skipped, check_image_count
from workbench.datasets.names import escape_undecodable
from workbench.utils import progress
from workbench.utils.errors import WorkbenchError

# Text that can start like a Netpbm or BMP header.
_TEXT_SUFFIXES = (".txt", ".csv", ".tsv", ".md", ".xml", ".json", ".yaml", ".info")


def _get_exclusion_reason(name: PurePosixPath) -> str | None:
    """Return why a name marks its file as no image of the person, by Yale B's conventions."""
    if name.suffix == ".bad":
        return "marked as bad by its name"
    if name.stem.endswith("_Ambient") and name.suffix == ".pgm":
        return "an ambient-light reference, not a face"
    return None


def list_images(root: Path, name: str, files: FileTree) -> Listing:
    """List the images among `files`, with the columns of any label files beside them."""
    listing, images = Listing(name, "files"), []
    for parts in natsorted(sorted(files)):
        progress.check_cancelled()
        file = PurePosixPath(parts[-1])
        suffix = file.suffix.lower()
        if reason := _get_exclusion_reason(file):
            listing.skipped.append(Skipped(escape_undecodable(str(root.joinpath(*parts))), reason))
        elif suffix in IMAGE_SUFFIXES or (suffix not in _TEXT_SUFFIXES and is_image(files[parts])):
            images.append(parts)
            check_image_count(len(images))
    if not images:
        suffixes = Counter(PurePosixPath(parts[-1]).suffix.lower() for parts in files)
        raise WorkbenchError(f"There are no images in {root}; {describe_contents(suffixes)}")
    annotations = read_annotations(files, images)
    listing.column_numbers, listing.notes = annotations.column_numbers, annotations.notes
    for parts in images:
        source = "/".join(parts)
        for face in annotations.by_image.get(parts, [Annotation({})]):
            entry = Entry(str(root / source), source, files[parts], face.columns, face.box)
            listing.entries.append(entry)
    check_image_count(len(listing.entries))
    return listing
