"""From a graph to tables."""

import random
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import EDGES, PLAYLISTS, Project, as_lists, csv_text, gatsy, synthetic_csv

from gatsy import Neighbors
from gatsy.config import load_config
from gatsy.config.hyperparameters import DEFAULTS
from gatsy.distributed.context import DistributedContext
from gatsy.errors import InputError
from gatsy.model.table_encoder import TableEncoder
from gatsy.release.retries import resume_run
from gatsy.scoring.retrieval import find_top_k
from gatsy.scoring.run_data import RunData
from gatsy.store.attempts import Attempt
from gatsy.training import checkpoints, splits
from gatsy.training.default_recipe import train_default
from gatsy.training.graphs import load_graphs
from gatsy.training.model import TrainingSession
from gatsy.training.paper_recipe import _make_tasks, train_paper

CPU = DistributedContext()
SPLIT = {"path": "artists.csv", "columns": {"artist": "id", "split": "split", "genre": "genre"}}


def same_genre(lists, depth=10):
    return np.mean([int(a) % 4 == int(b) % 4 for a, entries in lists.items() for b, _ in entries[:depth]])


def write_edges(project, hidden_seed=0):
    """Four communities of 100. Edges among the test artists (0-79) come from their own seed."""
    rng, other = random.Random(0), random.Random(hidden_seed)
    edges = [(a, rng.randrange(100) * 4 + a % 4) for a in range(400) for _ in range(5)]
    edges = [edge for edge in edges if max(edge) >= 80] + [(a, other.randrange(20) * 4 + a % 4) for a in range(80)]
    project.write("edges.csv", csv_text("a,b", edges))
    splits = ["test"] * 80 + ["val"] * 80 + ["train"] * 240
    project.write(
        "artists.csv", csv_text("id,split,genre", [(a, split, f"g{a % 4}") for a, split in enumerate(splits)])
    )


def load_run(project, run_id):
    run = resume_run(load_config(str(project.config)), run_id)
    data = RunData.load(run.store, run.finished("build-graph")["files"], run.config, CPU.device)
    return data, load_graphs(data, {}, DEFAULTS.graph, CPU)


def read_embeddings(project, run_id=None):
    table = project.table("embeddings", run_id).to_pandas()
    return dict(zip(table.artist, table.embedding, strict=True))


def interrupt_after_checkpoint(monkeypatch, module):
    def save_and_interrupt(*arguments):
        checkpoints.save_checkpoint(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(f"gatsy.training.{module}.save_checkpoint", save_and_interrupt)


@pytest.fixture(scope="module")
def trained(tmp_path_factory, spark):
    project = Project(tmp_path_factory.mktemp("trained"))
    project.write("log.csv", synthetic_csv())
    project.configure(model={"steps": 40}, neighbors={"k": 20}).run()
    return project


def test_the_default_recipe_finds_the_planted_genres_and_beats_the_direct_measure(trained):
    assert same_genre(as_lists(trained.table(run_id="r1"))) > 0.95
    manifest = trained.read("runs/r1/manifest.json")
    assert manifest["quality"]["gatsy"]["ndcg@200"] > manifest["quality"]["direct"]["ndcg@200"]
    assert not (trained.folder / "store/runs/r1/scratch").exists()


def test_lists_are_the_exact_top_of_the_explained_score(trained):
    table = Neighbors.open(trained.store)
    best = table.similar("5", 20)
    explained = {
        other: gatsy("explain", trained.store, "5", other, "--json").json()
        for other in map(str, range(60))
        if other != "5"
    }
    listed = {each.artist: each.score for each in best}
    for other, found in explained.items():
        assert found["terms"].keys() == {"network", "audience", "direct.log", "popularity"}
        if other in listed:
            assert found["score"] == pytest.approx(listed[other], abs=1e-5)
        else:
            assert found["score"] <= best[-1].score + 1e-5
    embeddings = {row["artist"]: row["embedding"] for row in trained.table("embeddings").to_pylist()}
    terms, rows = explained["1"]["terms"], [line.split(",") for line in synthetic_csv().split()]
    assert np.dot(embeddings["5"], embeddings["1"]) == pytest.approx(terms["network"] + terms["audience"], abs=1e-5)
    shared = {c for c, a in rows if a == "5"} & {c for c, a in rows if a == "1"}
    assert explained["1"]["sources"]["log"]["shared_contexts"] == len(shared)
    assert "Common neighbors" in gatsy("explain", trained.store, "5", "1").out


def test_mixing(trained):
    named = ["1", "5", "9"]
    through_network = [each["artist"] for each in gatsy("mix", trained.store, *named, "--json").json()]
    approximate = [each.artist for each in Neighbors.open(trained.store).mix(named)]
    for found in (through_network, approximate):
        assert len(set(found) - set(named)) == 10
        assert {int(artist) % 4 for artist in found} == {1}
    assert len(set(through_network) & set(approximate)) >= 5


def test_an_interrupted_run_resumes_to_the_same_tables(trained, monkeypatch):
    with monkeypatch.context() as patch:
        interrupt_after_checkpoint(patch, "table_trainer")
        trained.stage("build-graph", "again")
        trained.stage("train", "again", status=130)
    said = trained.stage("run", "again").err
    assert "finished build-graph already" in said
    assert "resumes at step 16" in said
    assert trained.table() == trained.table(run_id="r1")
    assert trained.manifest["change"] | {"against": "r1"} == trained.manifest["change"] | {
        "churn": 0,
        "artists_added": 0,
        "artists_lost": 0,
    }


def test_training_lowers_the_loss_and_stores_the_learned_attention(trained):
    losses = [entry["loss"] for entry in trained.read("runs/r1/manifest.json")["training"]["history"]]
    assert len(losses) == 40
    assert max(losses[-5:]) < losses[0] - 0.01
    weights = safetensors.torch.load_file(trained.folder / "store/runs/r1/model/weights.safetensors")
    assert (weights["attention"] - torch.tensor(DEFAULTS.training.initial_attention)).abs().max() > 0.01


def test_a_warm_start_begins_near_the_live_models_loss(trained):
    history, live = trained.manifest["training"]["history"], trained.live
    trained.run("model.warm_start=true", "model.steps=4")
    training = trained.manifest["training"]
    assert training["warm_start"] == live
    assert training["history"][1]["loss"] < history[1]["loss"]


def test_a_loss_that_is_not_finite_fails_the_run(trained, monkeypatch):
    live, forward = trained.live, TableEncoder.forward
    monkeypatch.setattr(TableEncoder, "forward", lambda *arguments: [x * torch.nan for x in forward(*arguments)])
    assert "not finite" in trained.run(status=1).err
    assert trained.live == live


def test_a_night_with_new_listeners_stays_in_the_live_runs_space(project):
    header, *rows = synthetic_csv().splitlines(keepends=True)
    project.write("log.csv", header + "".join(row for row in rows if int(row.split(",")[0]) % 50))
    project.configure(model={}).run()
    previous = read_embeddings(project)
    project.write("log.csv", synthetic_csv())
    project.run("seed=1")
    cosines = [x @ previous[artist] / (x @ x) for artist, x in read_embeddings(project).items() if artist in previous]
    assert np.mean(cosines) > 0.95


def test_a_damaged_live_run_does_not_stop_training(project):
    project.write("log.csv", synthetic_csv())
    project.configure(model={"steps": 2}).run()
    next((project.folder / "store/runs/r1/embeddings").iterdir()).write_bytes(b"damaged")
    project.stage("build-graph", "next")
    assert "not aligned with the live run" in project.stage("train", "next").err


def test_a_graph_without_training_lists_is_refused_with_its_remedy(trained):
    trained.stage("build-graph", "old")
    data, _ = load_run(trained, "old")
    with pytest.raises(InputError, match="Run `gatsy build-graph` again"):
        load_graphs(
            replace(data, files=[x for x in data.files if "artist-totals" not in x["path"]]), {}, DEFAULTS.graph, CPU
        )


def test_the_paper_recipe_never_trains_on_the_validation_targets(project):
    project.write("log.csv", synthetic_csv())
    project.configure(model={"recipe": "paper"}).stage("build-graph", "a")
    tasks, (visible, validation) = _make_tasks(*load_run(project, "a"), CPU)
    assert (visible.fold, len(tasks)) == (0, 2)
    assert validation.pairs.entry_count > 100
    reserved = torch.cat([validation.pairs.get_keys(), validation.pairs.transpose().get_keys()])
    for task in tasks:
        assert task.targets.entry_count > 1000
        assert not torch.isin(task.target_keys, reserved).any()


def test_the_paper_recipe_stops_early_and_keeps_its_best_step(project, monkeypatch):
    scores = iter([0.1, 0.3, 0.2, 0.25])
    write_edges(project)
    project.configure(EDGES, model={"recipe": "paper", "steps": 400, "encoder": "fc", "batch": 8}).stage(
        "build-graph", "a"
    )
    monkeypatch.setattr("gatsy.evaluation.protocols.Targets.compute_ndcg", lambda *_: torch.tensor([next(scores)]))
    data, graphs = load_run(project, "a")
    session = TrainingSession(Attempt(data.store, "a", "train"), lambda *_: None)
    record = train_paper(data, graphs, None, replace(DEFAULTS.paper, round_steps=2), session, CPU).record
    assert (record["steps"], record["best_step"]) == (6, 2)


def test_the_paper_recipe_resumes_to_the_same_tables_and_warm_starts(project, monkeypatch):
    write_edges(project)
    project.configure(EDGES, model={"recipe": "paper", "steps": 27, "encoder": "fc", "batch": 32}).run()
    project.stage("build-graph", "again")
    with monkeypatch.context() as patch:
        interrupt_after_checkpoint(patch, "paper_recipe")
        project.stage("train", "again", status=130)
    assert "resumes at step 25" in project.stage("run", "again").err
    assert project.table() == project.table(run_id="r1")

    best = max(entry["validation_ndcg@200"] for entry in project.manifest["training"]["history"])
    project.run("model.warm_start=true", "model.steps=1")
    training = project.manifest["training"]
    assert (training["warm_start"], training["history"][0]["validation_ndcg@200"]) == ("again", best)


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_changing_the_hidden_edges_cannot_change_what_is_evaluated(project, recipe):
    hyperparameters = replace(DEFAULTS, edges=replace(DEFAULTS.edges, max_steps=10, max_rounds=9))
    results = []
    for seed in (1, 2):
        write_edges(project, seed)
        project.configure(EDGES, artists=SPLIT, model={"recipe": recipe, "steps": 6}).stage("build-graph", f"r{seed}")
        data, graphs = load_run(project, f"r{seed}")
        session = TrainingSession(Attempt(data.store, f"r{seed}", "train"), lambda *_: None)
        if recipe == "paper":
            model = train_paper(data, graphs, None, hyperparameters.paper, session, CPU)
        else:
            model = train_default(data, graphs, hyperparameters, session, CPU)
        visible, targets = splits.make_benchmark_split(data, graphs, "test", "test split")
        scorer = model.build_scorer(visible)
        scores = find_top_k(scorer, torch.arange(400), 50, CPU, targets.candidates).scores
        results.append((targets.pairs.get_keys(), scorer.embeddings, scores))
    assert not torch.equal(results[0][0], results[1][0])
    assert torch.equal(results[0][1], results[1][1])
    assert torch.equal(results[0][2], results[1][2])


def test_masked_edges_are_absent_from_the_messages(project):
    write_edges(project)
    project.configure(EDGES, model={}).stage("build-graph", "a")
    data, graphs = load_run(project, "a")
    validation_keys = splits.make_edge_validation(data, graphs)[1].pairs.get_keys()
    trainable = replace(graphs, edges=splits.select_training_edges(data, graphs.edges))
    rounds = [splits.mask_edges(data, trainable, index, with_cold_artists=False) for index in (0, 1)]
    assert not torch.equal(rounds[0][1].pairs.get_keys(), rounds[1][1].pairs.get_keys())
    for visible, targets in rounds:
        assert targets.pairs.entry_count == pytest.approx(visible.edges.entry_count / 9, rel=0.25)
        assert not torch.isin(torch.cat([targets.pairs.get_keys(), validation_keys]), visible.edges.get_keys()).any()
        assert not torch.isin(targets.pairs.get_keys(), validation_keys).any()


def test_the_paper_recipe_with_the_genre_head(project):
    write_edges(project)
    project.configure(EDGES, artists=SPLIT, model={"recipe": "paper", "steps": 25, "genre_loss": True})
    assert same_genre(project.lists()) > 0.9
    report = gatsy("evaluate", project.config, "--json").json()
    assert report["test"]["gatsy"]["ndcg@200"] > report["test"]["popularity"]["ndcg@200"] + 0.1
    genres = report["genres"]
    assert (genres["edge_homophily"], genres["f1"]["artists"]) == (1, 80)
    assert min(genres["f1"]["micro"], genres["knn_accuracy"]["k=10"]) > 0.9
    assert genres["similarity"]["within"] > genres["similarity"]["between"] + 0.1
    assert [int(each["artist"]) % 4 for each in gatsy("mix", project.store, 2, 6, "--json").json()].count(2) > 5
    assert "Test split" in gatsy("evaluate", project.store).out

    # Another seed gives another space, which is rotated onto the live run's.
    project.run("seed=1")
    assert [int(each["artist"]) % 4 for each in gatsy("mix", project.store, 2, 6, "--json").json()].count(2) > 5


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_artists_with_only_tags_or_features_get_neighbors(project, recipe):
    rng = np.random.default_rng(0)
    project.write("log.csv", synthetic_csv())
    project.write(
        "tags.csv",
        csv_text("id,tag", [(a, f"t{a % 4}-{tag}") for a in [*range(240), 1001] for tag in rng.integers(5, size=3)]),
    )
    project.write(
        "audio.csv",
        csv_text("id,w,x,y,z", [(a, *(np.eye(4)[a % 4] + rng.normal(0, 0.1, 4))) for a in [*range(240), 1002]]),
    )
    sources = {
        "log": PLAYLISTS,
        "tags": {"kind": "tags", "path": "tags.csv", "columns": {"artist": "id", "tag": "tag"}},
        "audio": {"kind": "features", "path": "audio.csv", "columns": {"artist": "id", "values": list("wxyz")}},
    }
    lists = project.configure(sources=sources, model={"recipe": recipe, "steps": 20}).lists()
    assert same_genre({artist: lists[artist] for artist in ("1001", "1002")}) >= 0.9
    assert {int(each["artist"]) % 4 for each in gatsy("mix", project.store, 3, "--json").json()} == {3}


def test_only_limits_the_neighbors_of_a_trained_run(trained):
    trained.write("only.csv", csv_text("artist", [(a,) for a in range(0, 240, 7)]))
    lists = trained.lists("neighbors.only=only.csv", "model.steps=4")
    assert {int(b) % 7 for entries in lists.values() for b, _ in entries} == {0}
    assert {len(entries) for entries in lists.values()} == {20}


@pytest.mark.parametrize("recipe", ["default", "paper", "none"])
@pytest.mark.parametrize("source", [PLAYLISTS, EDGES], ids=["log", "edges"])
def test_five_artists(project, recipe, source):
    project.write("log.csv", csv_text("list,artist", [(c, a) for c in range(2) for a in "abcde"]))
    project.write("edges.csv", csv_text("a,b", [(a, b) for a in "abcde" for b in "abcde" if a < b]))
    lists = project.configure(source, model={"recipe": recipe, "steps": 8}).lists()
    assert {a: sorted(b for b, _ in entries) for a, entries in lists.items()} == {
        a: sorted(set("abcde") - {a}) for a in "abcde"
    }
