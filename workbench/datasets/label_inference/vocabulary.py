"""Words that suggest what a directory level, file-name field or column holds."""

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
# Alone these name many people; with a number, as in child1, they name one.
_GROUP_WORDS = _create_word_set("male female man woman adult child face")
# Properties of an image, or of many people.
ATTRIBUTE_WORDS = (_GROUP_WORDS - {"face"}) | _create_word_set(
    "men women boys girls gender sex age race ethnicity adults children kids "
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
CLASS_WORDS = _create_word_set("class classes id ids category y")
MEASUREMENT_WORDS = _create_word_set(
    "width height xmin ymin xmax ymax size score weight index idx row unnamed partition usage "
    "note notes comment url path"
)
_NUMBERED_PERSON = re.compile(
    rf"(?i)(s|p|id|person|subject|user|student|{'|'.join(sorted(_GROUP_WORDS))})[ _.-]?\d+"
)
_HASH = re.compile(r"(?i)(?=.*\d)[0-9a-f-]{12,}")
_DATE = re.compile(
    r"(?<!\d)(?:19|20)?\d\d([-_.]?)(?:0[1-9]|1[0-2])\1(?:0[1-9]|[12]\d|3[01])(?!\d)"
    r"|(?<!\d)\d\d?[-./]\d\d?[-./](?:19|20)\d\d(?!\d)"
)
_WORD_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
_JOINED_SUFFIX = re.compile(r"(train|training|test|testing|val|probe)(?:set|data|images)")


def split_words(text: str) -> list[str]:
    """Return the lowercase words of `text`, also from camel case."""
    return re.findall(r"[^\W\d_]+", _WORD_BOUNDARY.sub(" ", text).lower())


def has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def is_numbered_person(text: str) -> bool:
    return bool(_NUMBERED_PERSON.fullmatch(text))


def is_full_name(text: str) -> bool:
    """Return whether `text` is several words that start and end with a capitalized one."""
    words = re.split(r"[ _.,]+", text)
    return (
        len(words) > 1
        and words[0][:2].istitle()
        and words[-1][:2].istitle()
        and not has_digit(text)
    )


def is_attribute(text: str) -> bool:
    """Return whether `text` holds a date, a partition or a property of an image."""
    words = split_words(text)
    has_word = any(word in ATTRIBUTE_WORDS or word in ("train", "test") for word in words)
    return (has_word or bool(_DATE.search(text))) and not is_numbered_person(text)


def is_generic(text: str) -> bool:
    """Return whether every word of `text` is one that any image or directory can have."""
    words = split_words(text)
    return bool(words) and GENERIC_WORDS.issuperset(words)


def has_generic_word(text: str) -> bool:
    return bool(_HASH.search(text)) or not GENERIC_WORDS.isdisjoint(split_words(text))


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
