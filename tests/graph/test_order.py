"""What training gets of an ordered source, against its definition."""

import random
from collections import defaultdict
from itertools import groupby, permutations

import numpy as np
import pytest
from helpers import PLAYLISTS, csv_text

from gatsy.graph.order import _MAX_MONTH_WEIGHT, _MONTH_MASS

LISTENS = {"kind": "listens", "path": "log.csv", "columns": {"user": "user", "artist": "artist", "time": "time"}}
JANUARY = 1_767_225_600
DAY = 86_400


def order_graph(holders):
    """A holder is a list of sequences."""
    graph = defaultdict(float)
    for sequences in holders:
        best = defaultdict(float)
        for sequence in sequences:
            steps = [artist for artist, _ in groupby(sequence)]
            for at, a in enumerate(steps):
                for between, b in enumerate(steps[at + 1 : at + 13]):
                    best[a, b] = best[b, a] = max(best[a, b], 0.75 * 0.6**between + 0.25 * 0.85**between)
        for (a, b), weight in best.items():
            if a != b:
                graph[a, b] += weight
    return graph


def scratch_lists(project, part="all", graph="order", column="score"):
    ids = project.table("graph/artists", "a")["id"].to_pylist()
    rows = project.table(f"scratch/{graph}-{part}", "a").to_pylist()
    return {(ids[row["artist"]], ids[row["neighbor"]]): row[column] for row in rows}


def random_sequence(rng, longest):
    return [artist for artist in rng.choices("abcdefghijklmnopqrst", k=longest) for _ in range(rng.randint(1, 3))]


def test_the_order_graph_and_its_halves_equal_the_definition(project):
    rng = random.Random(0)
    playlists = [random_sequence(rng, rng.randint(1, 25)) for _ in range(30)]
    project.write("log.csv", csv_text("list,artist", [(c, a) for c, each in enumerate(playlists) for a in each]))
    project.configure(PLAYLISTS, model={}, graph={"row_blocks": 2, "column_blocks": 3}).stage("build-graph", "a")

    whole, halves = scratch_lists(project), [scratch_lists(project, part) for part in (0, 1)]
    assert whole == pytest.approx(order_graph([[each] for each in playlists]), rel=1e-5)
    assert {pair: sum(half.get(pair, 0) for half in halves) for pair in whole} == pytest.approx(whole, rel=1e-5)
    assert all(half != whole for half in halves)


def test_listens_count_a_listener_once_by_its_best_session_or_month(project):
    rng, days = random.Random(1), (3, 20, 40)
    listeners = [[random_sequence(rng, 8) for _ in days] for _ in range(6)]
    rows = [
        (user, artist, JANUARY + day * DAY + 200 * at)
        for user, sessions in enumerate(listeners)
        for day, session in zip(days, sessions, strict=True)
        for at, artist in enumerate(session)
    ]
    project.write("log.csv", csv_text("user,artist,time", rows))
    project.configure(LISTENS, model={}).stage("build-graph", "a")

    expected = defaultdict(float)
    for first, second, third in listeners:
        best = order_graph([[first, second, third]])
        for month in ({*first, *second}, set(third)):
            for pair in permutations(month, 2):
                best[pair] = max(best[pair], min(_MONTH_MASS / len(month), _MAX_MONTH_WEIGHT))
        for pair, weight in best.items():
            expected[pair] += weight
    weights = scratch_lists(project)
    assert weights.keys() == expected.keys()
    # An artist that a listener plays far more than others do weighs less.
    assert all(weights[pair] <= weight + 1e-5 for pair, weight in expected.items())
    assert np.median([weights[pair] / weight for pair, weight in expected.items()]) == pytest.approx(1)


@pytest.mark.parametrize("measure", ["pmi", "proximity"])
def test_a_named_measure_leaves_the_training_graph_as_it_is(project, measure):
    rng = random.Random(0)
    project.write("log.csv", csv_text("list,artist", [(c, a) for c in range(30) for a in random_sequence(rng, 9)]))
    project.configure(PLAYLISTS, model={}).stage("build-graph", "default")
    project.stage("build-graph", "named", f"sources.log.measure={measure}")
    for directory, is_equal in (("scratch/cooccurrence-all", True), ("graph/edges", False)):
        assert project.table(directory, "default").equals(project.table(directory, "named")) == is_equal


@pytest.mark.parametrize(("max_context", "pair_count"), [(6, 30), (5, 6)])
def test_a_month_of_too_many_artists_adds_no_pairs(project, max_context, pair_count):
    rows = [(user, artist, JANUARY + artist // 2 * DAY + 200 * artist) for user in range(2) for artist in range(6)]
    project.write("log.csv", csv_text("user,artist,time", rows))
    project.configure(LISTENS, model={}, graph={"max_context": max_context}).stage("build-graph", "a")
    assert len(scratch_lists(project)) == pair_count
