"""Whole commands: training beside ALS, the reader beside DuckDB and a dict, and start-up times."""

import os
import shutil
import subprocess
import sys

import duckdb
import numpy as np

from benchmarks.common import DATA, GATSY, WORK, Job, artist_ids, log_file, log_source, run
from benchmarks.report import Cost, best_of, compare, main, row
from benchmarks.serving import random_store
from gatsy import Neighbors


def training() -> None:
    import implicit
    import pyarrow.parquet as pq
    import scipy.sparse
    from threadpoolctl import threadpool_limits

    job = Job.of("training", sources=log_source("playlists-5m"))
    job.stage("build-graph")
    whole, log = job.stage("train"), pq.read_table(log_file("playlists-5m"))
    ends = log["context"].to_numpy(), log["artist"].combine_chunks().dictionary_encode().indices.to_numpy()
    matrix = scipy.sparse.csr_matrix((np.ones(log.num_rows, np.float32), ends))
    with threadpool_limits(1, "blas"):
        model = implicit.als.AlternatingLeastSquares(128, iterations=15)
        fitting = best_of(1, lambda: model.fit(matrix, show_progress=False))
    sample = np.arange(0, matrix.shape[1], 30)
    lists = best_of(1, lambda: model.similar_items(sample, 101)).seconds * 30
    marker = job.marker("train")
    quality = f"held-out nDCG@200 {marker['quality']['gatsy']['ndcg@200']}"
    compare("`default` training, playlists-5m", Cost(marker["timings"]["Training"]), "ALS", fitting, quality)
    compare(
        "`gatsy train`, with its tables",
        whole,
        "ALS and its top 100",
        Cost(fitting.seconds + lists),
        str(marker["timings"]),
    )


def reader() -> None:
    ids = artist_ids(np.arange(1_000_000)).sort()
    folder = random_store(ids)
    queries = ids.take(np.random.default_rng(0).integers(len(ids), size=20_000)).to_pylist()
    shutil.rmtree(cache := WORK / "cache", ignore_errors=True)
    row("`Neighbors.open`, 1M artists x 100, not cached", best_of(1, lambda: Neighbors.open(folder, cache)), "", "", "")
    table, files = Neighbors.open(folder, cache), folder / "runs/a/neighbors"
    ours = Cost(best_of(3, lambda: [table.similar(each) for each in queries]).seconds / len(queries))
    database = duckdb.connect()
    database.execute("set parquet_metadata_cache = true")
    query = f"select neighbor, score from '{files}/*.parquet' where artist = ? and rank <= 10 order by rank"
    theirs = best_of(2, lambda: [database.execute(query, [each]).fetchall() for each in queries[:100]])
    compare("`Neighbors.similar`, k = 10", ours, "DuckDB", Cost(theirs.seconds / 100))
    # A tenth of the table, with each id held once; the whole would not fit beside everything else.
    lists = {}
    for path in sorted(files.iterdir())[:5]:
        for artist, neighbor, score in database.execute(f"select artist, neighbor, score from '{path}'").fetchall():
            lists.setdefault(artist, []).append((sys.intern(neighbor), score))
    as_dict = 10 * sum(
        sys.getsizeof(each) + len(each) * (sys.getsizeof(each[0]) + sys.getsizeof(0.0)) for each in lists.values()
    )
    mapped = sum(path.stat().st_size for path in cache.rglob("*.index"))
    row(
        "its memory, shared by all processes",
        f"{mapped / 1e9:.2f} GB",
        f"a dict of lists: {as_dict / 1e9:.1f} GB",
        f"{as_dict / mapped:.3g}x",
        "",
    )

    def started(*command: object) -> Cost:
        options = {"env": os.environ | {"GATSY_CACHE": str(cache)}, "check": True, "capture_output": True}
        return best_of(7, lambda: subprocess.run(list(map(str, command)), **options))

    baseline = started(sys.executable, "-c", "import pyarrow.parquet")
    for title, arguments in {
        "`gatsy --help`": ["--help"],
        "`gatsy similar`, cached": ["similar", folder, "Artist 7"],
    }.items():
        compare(title, started(*GATSY, *arguments), "`import pyarrow.parquet`", baseline)


def commands() -> None:
    columns = {"context": "userID", "artist": "artistID", "weight": "weight"}
    job = Job.of(
        "commands",
        artists={"path": DATA / "lastfm-2k/artists.dat", "columns": {"artist": "id", "name": "name"}},
        sources={"log": {"kind": "collections", "path": DATA / "lastfm-2k/user_artists.dat", "columns": columns}},
    )
    config, store = job.folder / "gatsy.yaml", job.folder
    row("`gatsy run`, lastfm-2k", job.stage("run"))
    for arguments in [
        ["check", config],
        ["graph-stats", config, "--run-id", "a"],
        ["similar", store, "Radiohead"],
        ["explain", store, "Radiohead", "Muse"],
        ["path", store, "Radiohead", "Slayer"],
        ["mix", store, "Radiohead", "Slayer"],
        ["evaluate", store, "--pairs", DATA / "lastfm-2k/expert_pairs.tsv"],
        ["cluster-artists", store],
        ["cluster-collections", config],
        ["recommend", config, "--artists", "Slayer"],
        ["recommend", config, "--members", "--artists", "Slayer"],
        ["rules", store, "exclude", "Muse"],
        ["republish", store],
        ["runs", store],
        ["prune", store],
    ]:
        row(f"`gatsy {arguments[0]}{' --members' * ('--members' in arguments)}`", run(*GATSY, *arguments), "")


if __name__ == "__main__":
    main({each.__name__: each for each in (training, reader, commands)})
