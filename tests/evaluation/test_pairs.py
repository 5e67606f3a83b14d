import csv
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from workbench import Recipe, WorkbenchError, evaluate_recipe
from workbench.datasets.listing import Skipped
from workbench.evaluation.experiments import pair_file, pairs
from workbench.evaluation.experiments.pair_file import parse_pairs, read_pair_file
from workbench.evaluation.experiments.request import Request


def create_pair_text(fold_count=4):
    """Each fold has 4 + 4 pairs of its own four sample people."""
    lines = [f"{fold_count}\t4"]
    for fold in range(fold_count):
        names = [f"s{4 * fold + offset}" for offset in range(1, 5)]
        lines += [f"{name}\t1\t2" for name in names]
        lines += [f"{name}\t3\t{names[index - 1]}\t4" for index, name in enumerate(names)]
    return "\n".join(lines) + "\n"


PAIR_TEXT = create_pair_text()
PAIR_LIST = parse_pairs(PAIR_TEXT)


@pytest.fixture(scope="module")
def pair_path(tmp_path_factory):
    return tmp_path_factory.mktemp("pairs") / "pairs.txt"


@pytest.mark.parametrize(
    "content",
    [
        PAIR_TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        PAIR_TEXT.replace("\t", "  ").replace("\n", "\n\n").encode(),
        PAIR_TEXT.replace("\t", ",").encode(),
        PAIR_TEXT.encode("utf-16"),
    ],
    ids=["crlf", "spaces", "commas", "utf-16"],
)
def test_other_spellings_give_the_same_pairs(pair_path, content):
    pair_path.write_bytes(content)
    actual, expected = (
        [[p[:4] for p in f] for f in x.folds] for x in (read_pair_file(pair_path), PAIR_LIST)
    )
    assert actual == expected
    assert [len(fold) for fold in actual] == [8] * 4


@pytest.mark.parametrize("header", ["16\n", ""])
def test_a_list_without_folds_gets_balanced_ones(header):
    folds = parse_pairs(header + PAIR_TEXT.partition("\n")[2]).folds
    assert (len(folds), sum(map(len, folds))) == (10, 32)
    assert all(2 * sum(pair.is_genuine for pair in fold) == len(fold) for fold in folds)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "at least two pairs"),
        (PAIR_TEXT + "s1\t1\t3\n", "announces 32 pairs, but it lists 33"),
        (PAIR_TEXT.replace("s2\t1\t2", "s2\t1\tx"), "line 3 must have the form"),
        (PAIR_TEXT.replace("s2\t1\t2", "s2\t1\t1"), "line 3 pairs an image with itself"),
        ("a 1 2\n" * 41, "more than 40 pairs"),
        ("x" * 2001, "larger than"),
    ],
    ids=["empty", "count", "number", "self", "pair-limit", "size-limit"],
)
def test_a_bad_file_is_refused_with_the_cause(pair_path, monkeypatch, text, cause):
    monkeypatch.setattr(pair_file, "MAX_PAIRS", 40)
    monkeypatch.setattr(pair_file, "MAX_FILE_BYTES", 2000)
    pair_path.write_text(text)
    with pytest.raises(WorkbenchError, match=cause):
        read_pair_file(pair_path)


fragments = st.sampled_from([b"", b"\t", b"\n", b"0", b"-1", b"9" * 5000, "²".encode(), b"\xff"])


@given(
    st.lists(st.tuples(st.integers(0, 400), st.integers(0, 12), fragments | st.binary(max_size=4)))
)
def test_a_mutated_file_is_read_consistently_or_refused(pair_path, edits):
    content = bytearray(PAIR_TEXT.encode())
    for start, length, replacement in edits:
        content[start : start + length] = replacement
    pair_path.write_bytes(content)
    with suppress(WorkbenchError):
        pair_list = read_pair_file(pair_path)
        assert len(pair_list.folds) >= 2
        request = Request("pairs", [Recipe()], pair_list=pair_list)
        assert Request(**request.as_dict()) == request


names = st.text("abéß顔_ ", min_size=1, max_size=6).map(lambda text: f"N{text}x")


@given(st.lists(st.tuples(names, st.integers(1, 999)), min_size=4, max_size=12))
def test_written_pairs_are_read_back(images):
    expected = [[(n, i, n, i + 1), (n, i, f"{n}2", i)] for n, i in images]
    lines = (f"{n}\t{i}\t{i + 1}\n{n}\t{i}\t{n}2\t{i}\n" for n, i in images)
    folds = parse_pairs(f"{len(images)}\t1\n{''.join(lines)}").folds
    assert [[pair[:4] for pair in fold] for fold in folds] == expected


def test_no_person_of_a_fold_is_in_its_training_set(sample):
    for fold, rows in zip(PAIR_LIST.folds, pairs.find_pair_rows(sample, PAIR_LIST), strict=True):
        assert [sample.faces[row].source for row in rows[0]] == [
            f"{fold[0][0]}/{n}.pgm" for n in (1, 2)
        ]
        split = pairs.create_pair_split(sample, fold, rows, 10, 0)
        trained = {sample.names[row] for row in split.train}
        assert trained == sample.people.keys() - {pair.first_name for pair in fold}


def test_a_folds_threshold_comes_from_the_other_folds():
    is_genuine = [np.array([True, False])] * 3
    scores = [np.array([0.9, 0.1]), np.array([0.8, 0.2]), np.array([10.9, 10.1])]
    assert pairs.cross_validate_thresholds([scores], is_genuine)[2][1].tolist() == [True, False]
    # The first candidate is perfect on the last fold, which must not influence its choice.
    reversed_scores = [np.array([0.1, 0.9]), np.array([0.2, 0.8]), np.array([1.0, -1.0])]
    assert pairs.cross_validate_thresholds([reversed_scores, scores], is_genuine)[2][0] == 1


def test_results_follow_from_the_exported_scores(sample, feature_cache, tmp_path):
    (tmp_path / "pairs.txt").write_text(create_pair_text(10))
    result = evaluate_recipe(
        sample, pairs=tmp_path / "pairs.txt", scores=tmp_path / "s.csv", cache=feature_cache
    )
    with (tmp_path / "s.csv").open(encoding="utf-8-sig") as stream:
        rows = [(row["fold"], row["genuine"], row["score"]) for row in csv.DictReader(stream)]
    folds, is_genuine, scores = np.array(rows, float).T
    assert result.auc == pytest.approx(roc_auc_score(is_genuine, scores))
    assert (len(result.accuracies), set(folds)) == (10, set(range(1, 11)))
    assert result.accuracy > 75
    assert result.std == pytest.approx(np.std(result.accuracies, ddof=1))


def test_a_skipped_image_stays_in_the_protocol_and_an_absent_one_is_refused(sample, run_experiment):
    experiment, dataset = (
        Request("pairs", (Recipe(),), pair_list=PAIR_LIST),
        sample.remove_rows([0]),
    )
    with pytest.raises(WorkbenchError, match=r"Line 2 of pairs\.txt names image 1 of 's1'"):
        run_experiment(experiment, dataset)
    report = run_experiment(experiment, replace(dataset, skipped=(Skipped("s1/1.pgm", "no face"),)))
    (result,) = report.data["results"]
    assert result["tested"] == 32
    assert result["accuracies"][0] <= 87.5
    assert any("1 pair with an image" in text for text in report.text)


def test_with_mirroring_a_score_does_not_depend_on_which_way_a_face_looks(sample, pair_path):
    pair_path.write_text(PAIR_TEXT)
    # Each person's second image becomes the mirror image of their first.
    faces = [
        replace(sample.faces[row - 1].mirror(), source=face.source) if row % 10 == 1 else face
        for row, face in enumerate(sample.faces)
    ]
    dataset, scores_path = replace(sample, faces=tuple(faces)), pair_path.with_name("scores.csv")
    recipe = Recipe(method="eigenfaces", features="pixels")
    evaluate_recipe(dataset, recipe, pairs=pair_path, scores=scores_path)
    with scores_path.open(encoding="utf-8-sig") as stream:
        scores = [float(row["score"]) for row in csv.DictReader(stream) if row["genuine"] == "1"]
    assert scores == pytest.approx([1] * 16)
