"""Words that suggest what a directory level, file-name field or column holds.

They set priors only: the faces can overrule them, and unknown words are decided by the faces.
"""

import re
from collections.abc import Iterable


def _create_word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


PARTITION_WORDS = {
    **dict.fromkeys(("train", "training", "gallery", "enrol", "enroll", "enrolment"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "probe", "probes", "query", "eval"), "test"),
}
# What cameras and scripts call any image or directory.
GENERIC_WORDS = _create_word_set(
    "img imgs image images dsc dscn dscf pxl win photo photos pic pics picture pictures frame "
    "frames face faces screenshot burst capture captures selfie snapshot scan whatsapp file data "
    "dataset database db set split dcim camera untitled unlabeled unlabelled copy jpg jpeg png rf"
)
# Properties of an image, or of many people.
ATTRIBUTE_WORDS = _create_word_set(
    "male female men women man woman boys girls gender sex age adult adults child children kids "
    "day week month year session batch fold part subset cam light lighting illumination pose "
    "left right up down front frontal profile side straight happy sad angry neutral normal smile "
    "smiling surprise surprised sleepy wink fear disgust expression emotion glasses noglasses "
    "sunglasses mask masked unmasked open closed indoor outdoor raw original originals cropped "
    "aligned resized augmented gray grey color colour thumbnails thumbs backup date time"
)
PERSON_WORDS = _create_word_set(
    "name names person persons people subject subjects identity identities individual who user "
    "student employee member celebrity actor label labels target targets gnd nom nombre nome naam "
    "personne persona 姓名 名前 имя фио"
)
_DATE = re.compile(
    r"(?<!\d)(?:19|20)?\d\d([-_.]?)(?:0[1-9]|1[0-2])\1(?:0[1-9]|[12]\d|3[01])(?!\d)"
    r"|(?<!\d)\d\d?[-./]\d\d?[-./](?:19|20)\d\d(?!\d)"
)
_WORD_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
_JOINED_SUFFIX = re.compile(r"(train|training|test|testing|val|probe)(?:set|data|images)")


def split_words(text: str) -> list[str]:
    """Return the lowercase words of `text`, also from camel case."""
    return re.findall(r"[^\W\d_]+", _WORD_BOUNDARY.sub(" ", text).lower())


def is_attribute(text: str) -> bool:
    return bool(_DATE.search(text)) or any(
        word in ATTRIBUTE_WORDS or word in ("train", "test") for word in split_words(text)
    )


def is_generic(text: str) -> bool:
    words = split_words(text)
    return bool(words) and GENERIC_WORDS.issuperset(words)


def parse_partition(text: str) -> tuple[str, tuple[str, ...]]:
    """Return the partition that `text` names, or "", and its other non-generic words."""
    words = [_JOINED_SUFFIX.sub(r"\1", word) for word in split_words(text)]
    partitions = {PARTITION_WORDS[word] for word in words if word in PARTITION_WORDS}
    others = (word for word in words if word not in PARTITION_WORDS and word not in GENERIC_WORDS)
    return (partitions.pop() if len(partitions) == 1 else ""), tuple(others)


def map_partitions(values: Iterable[str]) -> dict[str, str]:
    """Map the values that are partitions to train, validation or test.

    One such word among other names is a person: Val, or a directory named test.
    """
    parsed = {value: parse_partition(value) for value in set(values) if value}
    found = {value: result for value, result in parsed.items() if result[0]}
    partitions = {partition for partition, _ in found.values()}
    remainders = {remainder for _, remainder in found.values()}
    if len(partitions) == 1:
        is_partition = len(found) == len(parsed) and remainders == {()}
        is_partition &= not any(character.isdigit() for value in found for character in value)
    else:
        is_partition = len(remainders) == 1 and len(found) >= 0.3 * len(parsed)
    return {value: partition for value, (partition, _) in found.items()} if is_partition else {}
