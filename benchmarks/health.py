"""Finding swapped labels, and clustering, in per cent. "Half" is the held-out people."""

from sklearn.cluster import AgglomerativeClustering

from benchmarks.inputs import load_database
from benchmarks.strangers import load_lfw
from testkit import open_set
from workbench.features.cache import FeatureCache
from workbench.recognition.open_set.similarity import get_similarity_model
from workbench.utils.arrays import group_indices


def run():
    cache, datasets = FeatureCache(), {}
    for title, dataset in (("LFW, ten photos", load_lfw()), ("Georgia Tech", load_database("gt"))):
        datasets |= {f"{title}, half": open_set.select_held_out_half(dataset), title: dataset}
    similarity = get_similarity_model()
    yield f"Database ({similarity.title})", "Swapped labels flagged", "Right labels flagged"
    for title, dataset in datasets.items():
        swapped, right = open_set.measure_swap_detection(dataset, cache, repeats=20)
        yield title, f"{swapped:.1f}", f"{right:.2f}"
    yield ()
    peer_title = f"scikit-learn, average linkage at {open_set.PEER_THRESHOLD}"
    yield f"Precision / recall ({similarity.title})", "Workbench", peer_title
    peer = AgglomerativeClustering(
        None, metric="cosine", linkage="average", distance_threshold=1 - open_set.PEER_THRESHOLD
    )
    for title, dataset in datasets.items():
        vectors = similarity.embed_faces(dataset.faces, cache)
        results = similarity.cluster_vectors(vectors), group_indices(peer.fit_predict(vectors))
        rates = (open_set.measure_clusters(clusters, dataset.labels) for clusters in results)
        yield title, *(f"{precision:.1f} / {recall:.1f}" for precision, recall in rates)
