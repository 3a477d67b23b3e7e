import pyarrow.parquet as pq
from helpers import PLAYLISTS, gatsy, synthetic_csv


def test_artists_cluster_by_their_planted_genres(project):
    project.write("log.csv", synthetic_csv(20_000))
    project.configure().run()
    gatsy("cluster-artists", project.store, "--output", project.folder / "clusters.parquet")
    found = {
        (row["cluster"], int(row["artist"]) % 4)
        for row in pq.read_table(project.folder / "clusters.parquet").to_pylist()
    }
    assert len(found) == len({cluster for cluster, _ in found}) == 4


def test_collections_cluster_and_recommend_without_singling_anyone_out(project):
    project.write("log.csv", synthetic_csv() + "".join(f"alice,secret{number}\n" for number in range(9)) + "alice,2\n")
    project.configure(PLAYLISTS | {"kind": "collections"})
    assert "cluster-collections" in gatsy("recommend", project.config, "--artists", 2, status=2).err
    gatsy("cluster-collections", project.config, "-k", 6)
    stored = pq.read_table(project.folder / "store/clusters/log.parquet")
    assert min(stored["holders"].to_pylist()) >= 5
    assert "secret" not in str(stored.to_pylist())
    for how, held in (([], ["2", "6", "10"]), (["--members"], ["2", "6", "10", "secret1"])):
        found = [
            each["artist"]
            for each in gatsy("recommend", project.config, *how, "-k", 3, "--json", "--artists", *held).json()
        ]
        assert [int(artist) % 4 for artist in found] == [2, 2, 2]
        assert not set(found) & set(held)
        gatsy("rules", project.store, "exclude", found[0])
        again = gatsy("recommend", project.config, *how, "-k", 2, "--json", "--artists", *held).json()
        assert [each["artist"] for each in again] == found[1:]
