from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster, linkage

from testkit.images import create_photo, get_sample_image
from testkit.open_set import measure_clusters, measure_swap_detection
from workbench.app.photo_clusters import cluster_photos
from workbench.recognition.curation.health import check_dataset_health, check_new_faces
from workbench.recognition.open_set.linkage import cluster_by_average_linkage
from workbench.recognition.open_set.similarity import get_similarity_model
from workbench.utils.arrays import group_indices, normalize_rows


@pytest.fixture(params=["network", "no_network"])
def find_faults(request, feature_cache):
    request.getfixturevalue(request.param)
    return lambda dataset: check_dataset_health(dataset, feature_cache)


def test_a_clean_dataset_has_no_finding(small_dataset, find_faults):
    for rows in (range(60), range(10), range(0, 60, 10), [0]):
        assert find_faults(small_dataset.select_rows(rows)) == []


def test_a_misfiled_image_is_moved_to_its_person(small_dataset, find_faults):
    faulty = small_dataset.relabel_rows([12], "s1")
    (finding,) = find_faults(faulty)
    assert (finding.kind, finding.rows, finding.suggested_person) == ("mislabeled", (12,), "s2")
    assert finding.apply(faulty).names == small_dataset.names


def test_one_person_under_two_names_is_merged(small_dataset, find_faults):
    faulty = small_dataset.relabel_rows(range(11, 19, 2), "Bob")
    (finding,) = find_faults(faulty)
    assert finding.kind == "same-person"
    assert finding.apply(faulty).names == small_dataset.names


def test_two_people_under_one_name_are_split(small_dataset, find_faults):
    faulty = small_dataset.remove_rows(range(55, 60)).relabel_rows(range(50, 55), "s2")
    (finding,) = find_faults(faulty)
    assert finding.kind == "mixed-person"
    assert set(finding.rows) <= set(range(50, 55))
    assert finding.apply(faulty).people["s2 (2)"] >= 4  # Gabor features miss one pose.


def test_the_copy_under_the_right_name_is_kept(small_dataset, find_faults):
    faulty = small_dataset.add_faces([small_dataset.faces[12]], ["s1"])
    (finding,) = (each for each in find_faults(faulty) if each.kind == "near-duplicate")
    assert finding.apply(faulty).names == small_dataset.names


def test_the_frames_of_a_burst_are_no_duplicates(small_dataset, sample, find_faults):
    frames = [replace(face, burst="clip") for face in sample.faces[60:64]]
    assert find_faults(small_dataset.add_faces(frames, ["Dana"] * 4)) == []


def test_a_stranger_s_image_is_flagged_with_no_suggestion(
    small_dataset, sample, network, feature_cache
):
    faulty = small_dataset.add_faces([sample.faces[70]], ["s1"])
    (finding,) = check_dataset_health(faulty, feature_cache)
    assert (finding.kind, finding.suggested_person) == ("mislabeled", None)
    assert finding.apply(faulty).fingerprint == small_dataset.fingerprint


@pytest.mark.parametrize(
    ("name", "rows", "expected"),
    [
        ("s1", [8, 9], []),
        ("Dana", [70, 71], []),
        ("Dana", [18, 19], ["2 images (s2/9.pgm, s2/10.pgm) added to Dana look like s2."]),
        ("s1", [70], ["1 image (s8/1.pgm) looks unlike the other images of s1."]),
        ("s1", [0], ["1 image (s1/1.pgm) duplicates what is already enrolled."]),
    ],
)
def test_new_faces_get_warnings(sample, network, feature_cache, name, rows, expected):
    dataset = sample.select_rows(row for row in range(40) if row % 10 < 8)
    faces = [sample.faces[row] for row in rows]
    assert check_new_faces(dataset, name, faces, feature_cache) == expected


@pytest.mark.parametrize("name", ["gt", "lfw"])
def test_swapped_labels_are_flagged(database, feature_cache, request, name):
    dataset = request.getfixturevalue("lfw") if name == "lfw" else database(name)
    swapped_rate, right_rate = measure_swap_detection(dataset, feature_cache, repeats=5)
    assert swapped_rate >= 90
    assert right_rate <= 1


def test_gabor_flags_few_right_labels(lfw, feature_cache, no_network):
    assert measure_swap_detection(lfw, feature_cache, repeats=2)[1] <= 1


@given(st.integers(0, 2**16), st.integers(2, 60), st.floats(-0.3, 0.9))
def test_average_linkage_agrees_with_scipy(seed, count, threshold):
    rng = np.random.default_rng(seed)
    vectors, offsets = normalize_rows(rng.normal(size=(count, 4))), rng.uniform(0, 0.2, count)
    distances = (1 - vectors @ vectors.T + offsets[:, None] + offsets)[np.triu_indices(count, 1)]
    labels = fcluster(linkage(distances, "average"), 1 - threshold, "distance")
    expected = sorted(rows.tolist() for rows in group_indices(labels))
    actual = cluster_by_average_linkage(vectors, offsets, np.arange(count), threshold)
    assert sorted(actual) == expected


@given(st.lists(st.integers(0, 5), min_size=1, max_size=30).map(np.array))
def test_equal_faces_of_one_photo_are_never_one_person(photos):
    vectors = np.ones((len(photos), 1))
    clusters = cluster_by_average_linkage(vectors, np.zeros(len(photos)), photos, 0.5)
    assert sorted(row for rows in clusters for row in rows) == list(range(len(photos)))
    assert all(len(set(photos[rows])) == len(rows) for rows in clusters)
    assert (len(clusters) < len(photos)) == (len(set(photos)) > 1)


def test_news_photos_are_clustered_by_person(lfw, feature_cache):
    similarity = get_similarity_model()
    clusters = similarity.cluster_vectors(similarity.embed_faces(lfw.faces, feature_cache))
    precision, recall = measure_clusters(clusters, lfw.labels)
    assert precision >= 99
    assert recall >= 95


def test_faces_that_are_too_small_are_listed_apart(network, tmp_path):
    photo = create_photo(get_sample_image(0), get_sample_image(1))
    photo.save(tmp_path / "large.png")
    photo.reduce(9).save(tmp_path / "small.png")
    result = cluster_photos([tmp_path])
    assert [[face.path.name for face in each] for each in result.clusters] == [["large.png"]] * 2
    assert {face.path.name for face in result.small_faces} == {"small.png"}
    assert cluster_photos([tmp_path / "small.png"]).clusters == ()
