"""Readings from directory levels and file-name fields.

Each is a regular expression, so `--label-pattern` can select any of them.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

from workbench.datasets.images import has_image_suffix
from workbench.datasets.label_inference import vocabulary
from workbench.datasets.label_inference.file_name_priors import COUNTER_PATTERN, score_file_labels
from workbench.datasets.label_inference.hypotheses import (
    Reading,
    are_similar,
    compute_coverage,
    compute_share,
    get_spelling_key,
)
from workbench.datasets.listing import ImportOptions, Listing
from workbench.datasets.names import decode_directory_name
from workbench.utils import progress
from workbench.utils.errors import WorkbenchError

BURST_FILE = re.compile(r"(burst-[\w-]+)-\d+\.png$")
WHOLE_SOURCE_PATTERN = "^"  # An empty name stands for the source's own name.

_MAX_LEVELS = 8
_CAMERA_FILE = re.compile(r"(IMG|DSC[NF]?|PXL|GOPR)[_-]?\d")


def get_stem(file_name: str) -> str:
    """Remove an image suffix only: in `subject01.happy` the rest is part of the name."""
    return (has_image_suffix(file_name) and file_name.rpartition(".")[0]) or file_name


def _get_label(match: re.Match[str] | None) -> str:
    if match is None:
        return ""
    named = match.groupdict()
    for name in ("label", "name", "person"):
        if name in named:
            return named[name] or ""
    return next(filter(None, match.groups()), "") if match.re.groups else match[0]


def _create_level_prefix(level: int) -> str:
    return "^" + ("[^/]+/" * level if level < 3 else f"(?:[^/]+/){{{level}}}")


class PathReader:
    """Creates the readings of a listing's paths."""

    def __init__(self, listing: Listing) -> None:
        self._name = listing.name.strip() or "Unnamed"
        self._sources = [entry.source for entry in listing.entries]
        self._file_names = [source.rpartition("/")[2] for source in self._sources]
        self._stems = list(map(get_stem, self._file_names))
        self._directories = [source.split("/")[:-1] for source in self._sources]

    @cached_property
    def levels(self) -> list[list[str]]:
        """For each directory level, each entry's directory at that level, or ""."""
        depth = min(max(map(len, self._directories)), _MAX_LEVELS)
        return [
            [parts[level] if level < len(parts) else "" for parts in self._directories]
            for level in range(depth)
        ]

    @cached_property
    def _partition_names(self) -> set[str]:
        return {name for values in self.levels for name in vocabulary.map_partitions(values)}

    def _apply_pattern(self, pattern: str, targets: Sequence[str]) -> list[str]:
        progress.check_cancelled()
        search = re.compile(pattern).search
        return [_get_label(search(target)).strip() for target in targets]

    def _read_labels(self, pattern: str) -> list[str]:
        if pattern == WHOLE_SOURCE_PATTERN:
            return [decode_directory_name(self._name)] * len(self._sources)
        labels = self._apply_pattern(pattern, self._sources if "/" in pattern else self._file_names)
        if "/" not in pattern:
            return labels
        decoded = {label: decode_directory_name(label) for label in set(labels)}
        decoded |= dict.fromkeys(self._partition_names, "")
        return self._label_loose_files([decoded[label] for label in labels])

    def _label_loose_files(self, labels: list[str]) -> list[str]:
        """Give `test/ann_1.png` to the person of `train/ann/`."""
        people = {get_spelling_key(label): label for label in set(labels) if not label.isdigit()}
        for row, label in enumerate(labels):
            parts = self._directories[row]
            if not label and (not parts or parts[-1] in self._partition_names):
                words = get_spelling_key(self._stems[row]).replace(".", " ").split()
                prefixes = (" ".join(words[:count]) for count in range(len(words), 0, -1))
                labels[row] = next((people[key] for key in prefixes if key in people), "")
        return labels

    def read_pattern(self, pattern: str) -> Reading:
        """Return the reading that `--label-pattern` selects."""
        labels = self._read_labels(pattern)
        if "/" not in pattern and compute_coverage(labels) < 0.5:
            path_labels = self._apply_pattern(pattern, self._sources)
            if compute_coverage(path_labels) > compute_coverage(labels):
                labels = path_labels
        if not any(labels):
            labels = self._apply_pattern(pattern, self._sources)  # It selects the partitions.
        if not any(labels):
            labels = self._apply_pattern(pattern, self._stems)
        if not any(labels):
            raise WorkbenchError(
                f"--label-pattern '{pattern}' matches no file, such as {self._sources[0]}."
            )
        return Reading("file", f"the pattern {pattern}", ImportOptions(pattern), labels)

    def _create_directory_reading(self, title: str, pattern: str, prior: float) -> Reading | None:
        labels = self._read_labels(pattern)
        coverage = compute_coverage(labels)
        if coverage < 0.3 or not any(labels):
            return None

        def is_not_person(label: str) -> bool:
            is_numbered = label[-1].isdigit()  # face1 and face2 may be people.
            return vocabulary.is_attribute(label) or (vocabulary.is_generic(label) > is_numbered)

        if compute_share(labels, is_not_person) > 0.6:
            prior = prior if "/" in max(labels) else min(prior, 1)
        prior -= 2 * (1 - coverage)
        has_camera_names = compute_share(self._stems, _CAMERA_FILE.match) > 0.6
        options = ImportOptions(pattern)
        return Reading("directory", title, options, labels, prior, 0.6, has_camera_names)

    def create_directory_readings(self) -> list[Reading]:
        varying = [
            level
            for level, values in enumerate(self.levels)
            if len(set(values) - {""} - self._partition_names) > 1
        ]
        candidates = []
        for level in varying:
            title = f"directory level {level + 1}" if len(varying) > 1 else "the directory names"
            pattern = f"{_create_level_prefix(level)}([^/]+)/"
            prior = 5.0
            if compute_coverage(self.levels[level]) < 0.9 and level > varying[0]:
                prior -= 1.5
            if len(varying) > 1:
                # People usually outnumber sessions, and are less often bare numbers.
                counts = [len(set(self.levels[other])) for other in varying]
                prior -= 0.3 * (len(set(self.levels[level])) < max(counts))
                prior -= 0.5 * (compute_share(self.levels[level], str.isdigit) > 0.6)
            candidates.append((title, pattern, prior))
            if level + 1 in varying:  # Numbering restarts in each group: male/1, female/1.
                pattern = f"{_create_level_prefix(level)}([^/]+/[^/]+)/"
                is_numbered = compute_share(self.levels[level + 1], str.isdigit) == 1
                title = f"directory levels {level + 1} and {level + 2}"
                candidates.append((title, pattern, 3 if is_numbered else 1))
            if compute_share(self.levels[level], lambda n: vocabulary.parse_partition(n)[0]) == 1:
                words = "(?i:train|training|test|testing|val|valid|validation|gallery|probe)"
                pattern = (
                    f"{_create_level_prefix(level)}(?:{words}[ _-])?([^/]+?)(?:[ _-]{words})?/"
                )
                candidates.append(("the directory names, without train and test", pattern, 7))
        for level in range(varying[0] + 1 if varying else _MAX_LEVELS, len(self.levels)):
            if level not in varying and all(self.levels[level]):  # One person: lab/ann, home/ann.
                pattern = f"{_create_level_prefix(level)}([^/]+)/"
                candidates.append((f"directory level {level + 1}", pattern, 3))
        distinct = {tuple(parts) for parts in self._directories if parts}
        if varying and len({len(parts) for parts in distinct}) > 1:
            # A directory with images of its own and a subdirectory is a person with an album.
            has_albums = any(parts[:-1] in distinct for parts in distinct)
            candidates.append(("the innermost directory", "([^/]+)/[^/]+$", 2 if has_albums else 5))
        readings = (self._create_directory_reading(*candidate) for candidate in candidates)
        return [reading for reading in readings if reading]

    def create_single_reading(self) -> Reading:
        """Return the reading in which all images show the person whom a directory names."""
        pattern, preference = WHOLE_SOURCE_PATTERN, 0.0
        for level, values in enumerate(self.levels):
            names = set(values) - {""}
            if len(names) == 1 and compute_coverage(values) > 0.5:
                name = names.pop().strip()
                if name and name not in self._partition_names and not vocabulary.is_generic(name):
                    pattern, preference = f"{_create_level_prefix(level)}([^/]+)/", 2
        labels = self._read_labels(pattern)
        name = get_spelling_key(max(labels))
        if all(get_spelling_key(stem).startswith(name) for stem in self._stems):
            preference = 2
        is_capture = all(map(BURST_FILE.fullmatch, self._file_names))
        prior = 10 if is_capture else 2
        title = "the directory's name, as one person"
        return Reading("single", title, ImportOptions(pattern), labels, prior, preference)

    @cached_property
    def _end(self) -> str:
        """The expression that matches from the end of each stem."""
        suffixes = {
            name[len(stem) + 1 :] for name, stem in zip(self._file_names, self._stems, strict=True)
        }
        if "" not in suffixes:
            return r"\.\w+$"
        return rf"(?:\.(?:{'|'.join(sorted(suffixes - {''}))}))?$" if len(suffixes) > 1 else "$"

    def _generate_patterns(self) -> Iterator[str]:
        end = self._end
        yield f"^(.+){end}" if end.startswith("\\") else f"^(.+?){end}"
        yield f"^(.+?){COUNTER_PATTERN}?{end}"
        counts = {mark: sum(mark in stem for stem in self._stems) for mark in "_. -"}
        marks = [mark for mark, count in counts.items() if count > 0.3 * len(self._stems)]
        for mark in (*marks, *(["_. -"] if sum(map(bool, counts.values())) > 1 else [])):
            separator, token = (mark if mark in "_-" else f"[{mark}]"), f"[^{mark}]+"
            max_count = max(len(re.findall(token, stem)) for stem in self._stems)
            for skipped in range(min(max_count, 5)):
                start = "^" + f"{token}{separator}+" * skipped
                for taken in range(1, min(max_count - skipped, 3) + 1):
                    body = separator.join([token] * taken)
                    yield f"{start}({body}){separator}"
                    yield f"{start}({body}?)(?:{separator}|{end})"
                for dropped in range(min(max_count - skipped, 3)):
                    yield f"{start}(.+?){f'{separator}{token}?' * dropped}{end}"
        yield rf"^(.+?)[ _.(-]*\d*\)?{end}"
        yield rf"([^\W\d_]\D*?)[ _.(-]*(?:\d|{end})"
        yield r"^(\D*\d+)"
        for skipped in range(3):
            yield "^" + r"\D*\d++" * skipped + r"\D*(\d+)"

    def _create_file_reading(self, pattern: str, labels: list[str]) -> Reading:
        row = next(row for row, label in enumerate(labels) if label)
        title = f"file names, where {self._file_names[row]} is {labels[row]}"
        return Reading(
            "file", title, ImportOptions(pattern), labels, *score_file_labels(self._stems, labels)
        )

    def create_file_readings(self, directory_readings: Sequence[Reading]) -> list[Reading]:
        """Return the readings of the file names that are not just a trusted directory's."""
        if all(map(BURST_FILE.fullmatch, self._file_names)):
            return []
        trusted = [reading for reading in directory_readings if reading.is_trusted]
        patterns = list(dict.fromkeys(self._generate_patterns()))
        if any(map(self._is_repeated_in_file_names, trusted)):
            patterns = [f"^(.+?){COUNTER_PATTERN}{self._end}"]
        readings, seen = [], set()
        for pattern in patterns:
            labels = self._read_labels(pattern)
            if compute_coverage(labels) < 0.7 or (key := hash(tuple(labels))) in seen:
                continue
            seen.add(key)
            includes_suffix = any(has_image_suffix(f".{label}") for label in set(labels))
            if not includes_suffix and not vocabulary.map_partitions(labels):
                readings.append(self._create_file_reading(pattern, labels))
        if trusted:
            # Where both nearly agree, the directories are the labels and some files are misfiled.
            return [
                reading
                for reading in readings
                if not any(are_similar(reading, other) for other in trusted)
            ]
        return readings + self._create_mixed_readings(readings)

    def _is_repeated_in_file_names(self, reading: Reading) -> bool:
        count = sum(
            len(label) > 1 and not label.isdigit() and label.casefold() in stem.casefold()
            for label, stem in zip(reading.labels, self._stems, strict=True)
        )
        return count > 0.5 * len(self._stems)

    def _create_mixed_readings(self, file_readings: Sequence[Reading]) -> list[Reading]:
        """Return a reading for a flat directory in which a few people have a subdirectory."""
        depth, count = Counter(map(len, self._directories)).most_common(1)[0]
        if count == len(self._sources) or min(map(len, self._directories)) < depth:
            return []
        anchored = [r for r in file_readings if str(r.options.label_pattern).startswith("^")]
        if not anchored:
            return []
        best = max(anchored, key=lambda reading: reading.prior + reading.preference)
        body = str(best.options.label_pattern)[1:]
        pattern = f"{_create_level_prefix(depth)}(?:([^/]+)/|{body})"
        title, labels = "file names and directory names", self._read_labels(pattern)
        return [Reading("file", title, ImportOptions(pattern), labels, best.prior + 1, 1)]
