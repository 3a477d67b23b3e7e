import math

import networkx as nx
import numpy as np
import pytest
import torch
from helpers import WEIGHTED_EDGES, csv_text, gatsy
from sklearn import metrics
from small_graphs import ARTIST_COUNT as N
from small_graphs import make_random_graph, to_sparse

from gatsy.evaluation import baselines
from gatsy.evaluation.agreement import compute_rank_agreement
from gatsy.evaluation.genres import compute_f1_scores, compute_knn_accuracy, compute_separation
from gatsy.evaluation.metrics import compute_ndcg, mark_hits
from gatsy.model.sparse import CsrMatrix


def table_of(lists):
    return CsrMatrix.from_padded(torch.tensor(lists), torch.ones(len(lists), len(lists[0])), 6).resize(6)


def test_ndcg_equals_scikit_learn():
    torch.manual_seed(0)
    scores, truth = torch.rand(N, N), torch.rand(N, N) < 0.3
    edges, queries = to_sparse(truth), torch.arange(N)
    ours = compute_ndcg(mark_hits(scores.argsort(1, descending=True), queries, edges), truth.sum(1), 5).mean()
    assert ours.item() == pytest.approx(metrics.ndcg_score(truth, scores, k=5))


def test_baselines_equal_networkx(monkeypatch):
    monkeypatch.setattr(baselines, "PAGERANK_STEPS", 100)
    graph, weights = make_random_graph()
    peer, row = nx.from_numpy_array(weights.numpy()), torch.tensor([0])
    expected = [value for *_, value in nx.adamic_adar_index(peer, [(0, other) for other in range(1, N)])]
    np.testing.assert_allclose(baselines.score_adamic_adar(graph, row)[0, 1:], expected, atol=1e-5)
    ranks = nx.pagerank(peer, personalization={0: 1}, tol=1e-10, max_iter=500)
    expected = np.array([ranks[artist] * max(1, peer.degree[artist]) ** -0.25 for artist in range(N)])
    ours = baselines.score_personalized_pagerank(graph, row)[0]
    np.testing.assert_allclose(ours / ours.sum(), expected / expected.sum(), atol=1e-5)


def test_genre_measures():
    torch.manual_seed(0)
    predicted, true, x = torch.randint(4, (50,)), torch.randint(5, (50,)), torch.randn(50, 3)
    for mean in ("micro", "macro", "weighted"):
        assert compute_f1_scores(predicted, true)[mean] == pytest.approx(
            metrics.f1_score(true, predicted, average=mean), abs=1e-4
        )
    cosines, same = metrics.pairwise.cosine_similarity(x), (true[:, None] == true).numpy()
    expected = {"within": cosines[same & ~np.eye(50, dtype=bool)].mean(), "between": cosines[~same].mean()}
    assert compute_separation(x, true) == pytest.approx(expected, abs=1e-4)
    table, genre = table_of([[5, 3, 1, 2], [0, 3, 4, 5]]), torch.tensor([0, 0, 0, 1, 1, -1])
    assert [compute_knn_accuracy(table, genre, k) for k in (1, 2, 3)] == [0.5, 0.5, 0.5]
    assert compute_knn_accuracy(table.filter_entries(table.get_row_ids() == 0), genre, 3) == 1


def test_rank_agreement():
    found = compute_rank_agreement(table_of([[1, 2], [0, 2]]), table_of([[2, 3], [0, 2]]))
    assert found == pytest.approx(
        {"artists": 2, "overlap@10": 0.75, "agreement@10": (0.5 ** (1 / 3) / 1.5 + 1) / 2}, abs=1e-4
    )


def test_pairs_pass_over_the_unjudged_and_leave_out_missing_artists(project):
    project.write("edges.csv", csv_text("a,b,w", [("a", "unjudged", 9), ("a", "c", 5), ("a", "b", 1)]))
    project.configure(WEIGHTED_EDGES).run()
    pairs = project.write("pairs.tsv", "artist\tneighbor\nA\tb\nc\tabsent\nb\tc\n")
    other = project.write("other.csv", "artist,rank,neighbor\na,2,c\na,1,zzz\n")
    report = gatsy("evaluate", project.store, "--pairs", pairs, "--against", other, "--json").json()
    second = 1 / math.log2(3)
    assert report["pairs"]["gatsy"]["ndcg@10"] == pytest.approx((second + 1 / (1 + second) + 0) / 3, abs=1e-4)
    assert (report["pairs"]["gatsy"]["queries"], report["pairs"]["pairs_not_in_the_run"]) == (3, 1)
    assert report["agreement"]["overlap@10"] == 1
    assert gatsy("evaluate", project.store, "--against", "r1", "--json").json()["agreement"]["agreement@10"] == 1


def labels_from_votes(project, **options):
    project.write("edges.csv", csv_text("a,b,w", [(a, b, 1) for a, b in ["ab", "ac", "ad", "bd", "cd", "ec", "ef"]]))
    votes = [
        ("a", "Rock", 2),
        ("a", "jazz", 1),
        ("b", "rock", 1),
        ("b", "oi", 7),
        ("c", "jazz", 3),
        ("f", "bebop saxophone", 1),
    ]
    project.write("votes.csv", csv_text("artist,tag,n", votes))
    project.configure(
        WEIGHTED_EDGES, genres={"votes": {"path": "votes.csv", "columns": {"votes": "n"}}, "top": 2, **options}
    ).run()
    return {row["artist"]: (row["label"], row["label_origin"]) for row in project.table("genres").to_pylist()}


def test_labels_come_from_votes_and_then_from_neighbors(project):
    assert labels_from_votes(project) == {
        **dict.fromkeys("ab", ("rock", "votes")),
        "c": ("jazz", "votes"),
        "d": ("rock", "neighbors"),
        "e": ("jazz", "neighbors"),
        "f": (None, None),
    }
    assert project.manifest["genres"]["edge_homophily"] == pytest.approx(4 / 6, abs=1e-4)


@pytest.mark.slow
def test_a_sentence_model_maps_rare_tags(project):
    pytest.importorskip("sentence_transformers")
    assert labels_from_votes(project, mapper="sentence-transformers/all-MiniLM-L6-v2")["f"] == ("jazz", "mapped")
