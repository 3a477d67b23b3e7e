"""How several sources are weighed, and how sure the lists are."""

import random

import numpy as np
import pytest
import torch
from helpers import EDGES, PLAYLISTS, ROOT, csv_text, gatsy, shell, synthetic_csv
from test_training import same_genre

from gatsy.distributed.context import DistributedContext
from gatsy.scoring.retrieval import find_top_k
from gatsy.scoring.trained_run import TrainedRun
from gatsy.store import open_store

COLLECTIONS = {"kind": "collections", "path": "log.csv", "columns": {"context": "user", "artist": "artist"}}


def overlap(lists, others):
    return np.mean([len({b for b, _ in lists[a][:10]} & {b for b, _ in others[a][:10]}) / 10 for a in lists])


def test_a_shuffled_log_and_noisy_features_change_nothing_unless_the_user_insists(project):
    project.write("log.csv", synthetic_csv())
    contexts, artists = zip(*(line.split(",") for line in synthetic_csv().split()[1:]), strict=True)
    rng = np.random.default_rng(0)
    project.write("shuffled.csv", csv_text("list,artist", zip(contexts, rng.permutation(artists), strict=True)))
    project.write("noise.csv", csv_text("id,w,x,y,z", [(a, *rng.normal(size=4)) for a in range(240)]))
    sources = {
        "log": PLAYLISTS,
        "shuffled": PLAYLISTS | {"path": "shuffled.csv"},
        "noise": {"kind": "features", "path": "noise.csv", "columns": {"artist": "id", "values": list("wxyz")}},
    }

    alone = project.configure(model={}).lists()
    assert overlap(alone, project.configure(sources=sources, model={}).lists()) > 0.9
    assert same_genre(project.lists("sources.shuffled.weight=100000")) < 0.6


@pytest.mark.parametrize("log_weight", [1, 0.5])
def test_editors_teach_the_scorer_what_the_log_cannot_and_the_log_covers_the_rest(project, log_weight):
    """The log knows four genres, a % 4. The editors know eight styles, a % 8, but only of the artists under 200."""
    rng = random.Random(0)
    pairs = {(a, rng.randrange(25) * 8 + a % 8) for a in range(200) for _ in range(3)}
    project.write("edges.csv", csv_text("a,b", [(a, b) for a, b in pairs if a != b]))
    project.write("log.csv", synthetic_csv())
    lists = project.configure(
        sources={"log": PLAYLISTS | {"weight": log_weight}, "editors": EDGES}, model={"steps": 4}
    ).lists()

    covered = [(int(a), int(b)) for a, entries in lists.items() for b, _ in entries[:10] if int(a) < 200]
    assert np.mean([a % 8 == b % 8 for a, b in covered]) > 0.9
    assert same_genre({a: entries for a, entries in lists.items() if int(a) >= 200}) > 0.9

    neighbor, score = lists["3"][9]
    found = gatsy("explain", project.store, 3, neighbor, "--json").json()
    assert found["score"] == pytest.approx(score, abs=1e-5)
    assert abs(found["terms"]["paths"]) > 1e-3
    mixed = [int(each["artist"]) for each in gatsy("mix", project.store, 3, 11, "--json").json()]
    assert {artist % 8 for artist in mixed if artist < 200} == {artist % 4 for artist in mixed} == {3}

    # The scorer that `evaluate` and `mix` load from the store is the one that published.
    scorer = TrainedRun.open(open_store(project.store)).load_scorer()
    scores = find_top_k(scorer, torch.arange(len(lists)), 10, DistributedContext()).scores
    np.testing.assert_allclose(scores, [[score for _, score in lists[a][:10]] for a in sorted(lists)], atol=1e-3)


def test_a_small_catalogue_is_not_padded_and_confidence_cuts_lists(project):
    shell("python", ROOT / "tests/cases/small-catalogue-padded/gen.py", cwd=project.folder)
    lists = project.configure(COLLECTIONS, model={}, graph={"min_listeners": 5}).lists()
    readers = {f"reader-{number}" for number in range(6)}
    assert all({b for b, _ in lists[reader]} == readers - {reader} for reader in readers)
    assert not readers & {b for a in lists.keys() - readers for b, _ in lists[a]}
    mixed = gatsy("mix", project.store, "reader-0", "reader-1", "--json").json()
    assert {each["artist"] for each in mixed} == readers - {"reader-0", "reader-1"}
    outsider = min(lists.keys() - readers)
    pairs = project.write("pairs.csv", csv_text("artist,neighbor", [("reader-0", outsider)]))
    assert gatsy("evaluate", project.store, "--pairs", pairs, "--json").json()["pairs"]["queries_without_a_list"] == 2

    whole = project.table().to_pandas()
    same = whole.artist.str[:3] == whole.neighbor.str[:3]
    assert whole.confidence.between(0, 1).all()
    assert whole.confidence[same].mean() > whole.confidence[~same].mean() + 0.3
    sure = whole[whole.confidence >= 0.5]
    cut = project.lists("neighbors.min_confidence=0.5")
    assert {a: [b for b, _ in each] for a, each in cut.items()} == sure.groupby("artist").neighbor.agg(list).to_dict()
