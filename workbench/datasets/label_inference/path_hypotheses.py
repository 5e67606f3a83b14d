"""Label hypotheses from paths. Each is a regular expression that `--label-pattern` accepts."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from workbench.datasets.images import BURST_FILE, get_stem, has_image_suffix
from workbench.datasets.label_inference import vocabulary
from workbench.datasets.label_inference.hypotheses import (
    LabelHypothesis,
    Rank,
    are_unique,
    compute_coverage,
    get_spelling_key,
    is_true_for_most,
)
from workbench.datasets.listing import ImportOptions, Listing
from workbench.datasets.names import decode_directory_name
from workbench.utils import progress
from workbench.utils.errors import WorkbenchError

_WHOLE_SOURCE_PATTERN = "^"  # An empty name stands for the source's own name.
_COUNTER = r"(?:[ _.-]+\d+| ?\(\d+\))?"
_PARTITION = "(?i:train|training|test|testing|val|valid|validation|gallery|probe)"
_YEAR = re.compile(r"(19|20)\d\d")
_IDENTIFIER = re.compile(r"\d{3,}|[^\W\d_]+[ _.-]?\d+")


def _get_label(match: re.Match[str] | None) -> str:
    if match is None:
        return ""
    named = match.groupdict()
    for name in ("label", "name", "person"):
        if name in named:
            return named[name] or ""
    return next(filter(None, match.groups()), "") if match.re.groups else match[0]


def _apply_pattern(pattern: str, targets: Sequence[str]) -> list[str]:
    progress.check_cancelled()
    search = re.compile(pattern).search
    return [_get_label(search(target)).strip() for target in targets]


def _rank_names(labels: set[str]) -> Rank:
    """Rank labels that are all the words of their file names, and so may hold several fields."""
    rows = [re.split(r"[ _.-]+", label) for label in labels]
    first_count, last_count = (len({row[index] for row in rows}) for index in (0, -1))
    if is_true_for_most(list(labels), vocabulary.is_full_name):
        # Ann_Home, Ann_Lab, Bob_Home and Bob_Lab combine two fields.
        is_compound = (
            len(rows) >= 0.9 * first_count * last_count and min(first_count, last_count) > 1
        )
    elif min(first_count, last_count) == 1 < len(rows):
        return Rank.POSSIBLE  # A constant word is no part of a name.
    else:
        is_compound = len(rows) >= 2 * min(first_count, last_count)
    return Rank.PLAUSIBLE if is_compound else Rank.CONVENTIONAL


def _rank_file_labels(stems: Sequence[str], labels: Sequence[str]) -> Rank:
    """Rank `labels`, which are parts of `stems`."""
    # The rest of each file name, with "/" in place of the label.
    contexts = [stem.replace(own, "/", 1) for stem, own in zip(stems, labels, strict=True) if own]
    is_leading = is_true_for_most(contexts, lambda context: context[:1] == "/")
    distinct = set(labels) - {""}
    if is_true_for_most(labels, vocabulary.is_numbered_person):
        return Rank.PLAUSIBLE
    if is_true_for_most(labels, vocabulary.is_attribute):
        return Rank.IMPLAUSIBLE
    has_digits = is_true_for_most(labels, vocabulary.has_digit)
    if is_true_for_most(labels, vocabulary.has_generic_word):
        return Rank.POSSIBLE if has_digits and not are_unique(labels) else Rank.IMPLAUSIBLE
    if len(distinct) == 1:
        is_name = not has_digits and is_true_for_most(
            contexts, re.compile(f"/{_COUNTER}").fullmatch
        )
        return Rank.PLAUSIBLE if is_name else Rank.POSSIBLE
    if has_digits:
        is_field = is_leading and not is_true_for_most(contexts, "/".__eq__)
        is_identifier = is_field and is_true_for_most(labels, _IDENTIFIER.fullmatch)
        return Rank.PLAUSIBLE if is_identifier else Rank.POSSIBLE
    if not is_true_for_most(
        labels, lambda label: len(label.encode(errors="replace")) + is_leading > 2
    ):
        return Rank.POSSIBLE
    if is_true_for_most(
        contexts, lambda text: set(vocabulary.split_words(text)) - vocabulary.GENERIC_WORDS
    ):
        return Rank.PLAUSIBLE
    # In 00001_930831_fa, a recurring number comes first.
    numbers = [text.partition("/")[0] if re.match(r"\d{3}", text) else "" for text in contexts]
    if all(numbers) and not are_unique(numbers) and not is_true_for_most(numbers, _YEAR.match):
        return Rank.PLAUSIBLE
    return _rank_names(distinct)


class PathReader:
    """Creates the hypotheses of a listing's paths."""

    def __init__(self, listing: Listing) -> None:
        self._name = listing.name.strip() or "Unnamed"
        self._sources = [entry.source for entry in listing.entries]
        self._file_names = [source.rpartition("/")[2] for source in self._sources]
        self._stems = list(map(get_stem, self._file_names))
        self._directories = [source.split("/")[:-1] for source in self._sources]
        self._levels = listing.get_levels()
        self._partitions = {n for values in self._levels for n in vocabulary.map_partitions(values)}

    def _read_labels(self, pattern: str) -> list[str]:
        if pattern == _WHOLE_SOURCE_PATTERN:
            return [decode_directory_name(self._name)] * len(self._sources)
        if "/" not in pattern:
            return _apply_pattern(pattern, self._file_names)
        names = _apply_pattern(pattern, self._sources)
        labels = ["" if name in self._partitions else decode_directory_name(name) for name in names]
        # A loose file such as test/ann_1.png belongs to the person of train/ann/.
        people = {get_spelling_key(label): label for label in set(labels) if not label.isdigit()}
        for row, parts in enumerate(self._directories):
            if not labels[row] and (not parts or parts[-1] in self._partitions):
                words = get_spelling_key(self._stems[row]).replace(".", " ").split()
                prefixes = (" ".join(words[:count]) for count in range(len(words), 0, -1))
                labels[row] = next((people[key] for key in prefixes if key in people), "")
        return labels

    def read_pattern(self, pattern: str) -> LabelHypothesis:
        """Return the hypothesis that `--label-pattern` selects."""
        labels = self._read_labels(pattern)
        if not any(labels) or ("/" not in pattern and compute_coverage(labels) < 0.5):
            others = (_apply_pattern(pattern, each) for each in (self._sources, self._stems))
            labels = max(labels, *others, key=compute_coverage)
        if not any(labels):
            raise WorkbenchError(
                f"--label-pattern '{pattern}' matches no file, such as {self._sources[0]}."
            )
        return LabelHypothesis("file", f"the pattern {pattern}", ImportOptions(pattern), labels)

    def _generate_directory_patterns(self) -> Iterator[tuple[str, str, Rank]]:
        levels = self._levels
        varying = [i for i, own in enumerate(levels) if len(set(own) - {""} - self._partitions) > 1]
        for level in range(min(varying, default=len(levels)), len(levels)):
            values, prefix = levels[level], "^" + "[^/]+/" * level
            title = f"directory level {level + 1}" if len(levels) > 1 else "the directory names"
            is_partial = level > varying[0] and compute_coverage(values) < 0.9
            rank = Rank.POSSIBLE if is_partial else Rank.PLAUSIBLE
            if all(vocabulary.parse_partition(value)[0] for value in set(values) - {""}):
                name = f"(?:{_PARTITION}[ _-])?([^/]+?)(?:[ _-]{_PARTITION})?/"
                yield f"{title}, without train and test", prefix + name, rank
            yield title, f"{prefix}([^/]+)/", rank
            # Numbering may restart in each group: male/1, female/1.
            if {level, level + 1} <= {*varying} and is_true_for_most(
                levels[level + 1], vocabulary.has_digit
            ):
                title = f"directory levels {level + 1} and {level + 2}"
                yield title, f"{prefix}([^/]+/[^/]+)/", Rank.POSSIBLE
        distinct = {tuple(parts) for parts in self._directories if parts}
        if varying and len(set(map(len, distinct))) > 1:
            # A directory with images of its own and a subdirectory is a person with an album.
            has_albums = any(parts[:-1] in distinct for parts in distinct)
            rank = Rank.POSSIBLE if has_albums else Rank.PLAUSIBLE
            yield "the innermost directory", "([^/]+)/[^/]+$", rank

    def create_directory_hypotheses(self) -> Iterator[LabelHypothesis]:
        def is_impersonal(label: str) -> bool:
            is_generic = vocabulary.is_generic(label) and not vocabulary.is_numbered_person(label)
            return is_generic or vocabulary.is_attribute(label)

        for title, pattern, rank in self._generate_directory_patterns():
            labels = self._read_labels(pattern)
            if compute_coverage(labels) < 0.3:
                rank = Rank.IMPLAUSIBLE
            elif is_true_for_most(list(set(labels)), is_impersonal):
                rank = Rank.POSSIBLE
            yield LabelHypothesis("directory", title, ImportOptions(pattern), labels, rank)

    def create_single_hypothesis(self) -> LabelHypothesis:
        """Return the hypothesis that all images show the person whom a directory names."""
        pattern = _WHOLE_SOURCE_PATTERN
        for level, values in enumerate(self._levels):
            names = set(values) - {""}
            if len(names) == 1 and compute_coverage(values) > 0.5:
                name = names.pop().strip()
                if name and name not in self._partitions and not vocabulary.is_generic(name):
                    pattern = "^" + "[^/]+/" * level + "([^/]+)/"
        is_capture = all(map(BURST_FILE.fullmatch, self._file_names))
        rank = Rank.PLAUSIBLE if is_capture or len(self._sources) == 1 else Rank.POSSIBLE
        title, labels = "the directory's name, as one person", self._read_labels(pattern)
        return LabelHypothesis("single", title, ImportOptions(pattern), labels, rank)

    def _generate_file_patterns(self) -> Iterator[str]:
        pairs = zip(self._file_names, self._stems, strict=True)
        suffixes = {name[len(stem) + 1 :] for name, stem in pairs}
        end = r"\.\w+$"
        if "" in suffixes:
            end = rf"(?:\.(?:{'|'.join(sorted(suffixes - {''}))}))?$" if len(suffixes) > 1 else "$"
        yield f"^(.+?){_COUNTER}{end}"
        yield rf"^(\D.*?)[ _.(-]*\d*\)?{end}"
        yield rf"([^\W\d_]\D*?)[ _.(-]*(?:\d|{end})"
        yield f"^(.+?){end}"
        for marks in ("_", ".", " ", "-", "_. -"):
            if is_true_for_most(self._stems, re.compile(f"[{marks}]").search):
                field, separator = f"[^{marks}]+", f"[{marks}]+"
                yield f"^(.+?){separator}{field}?{end}"
                yield f"^({field}{separator}{field}){separator}"
                for skipped in range(5):
                    yield f"^{(field + separator) * skipped}({field}?)(?:{separator}|{end})"
                yield f"^{field}{separator}(.+?){_COUNTER}{end}"
        yield r"^(\D*\d+)"
        for skipped in range(3):
            yield "^" + r"\D*\d++" * skipped + r"\D*(\d+)"

    def create_file_hypotheses(self) -> Iterator[LabelHypothesis]:
        if all(map(BURST_FILE.fullmatch, self._file_names)):
            return
        depth = min(map(len, self._directories))
        loose_count = sum(len(parts) == depth for parts in self._directories)
        seen = set()
        for pattern in self._generate_file_patterns():
            labels = self._read_labels(pattern)
            if compute_coverage(labels) < 0.7 or (key := hash(tuple(labels))) in seen:
                continue
            seen.add(key)
            if any(has_image_suffix(f".{own}") for own in set(labels)) or vocabulary.map_partitions(
                labels
            ):
                continue
            row = next(row for row, label in enumerate(labels) if label)
            title = f"file names, where {self._file_names[row]} is {labels[row]}"
            rank = _rank_file_labels(self._stems, labels)
            hypothesis = LabelHypothesis("file", title, ImportOptions(pattern), labels, rank)
            if len(labels) / 2 < loose_count < len(labels) and pattern[0] == "^":
                # A flat directory in which a few people have a subdirectory.
                pattern = f"^{'[^/]+/' * depth}(?:([^/]+)/|{pattern[1:]})"
                labels = self._read_labels(pattern)
                hypothesis = replace(hypothesis, options=ImportOptions(pattern), labels=labels)
            yield hypothesis
