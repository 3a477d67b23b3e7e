"""Components, triangles, path lengths and PageRank, on GraphFrames."""

from pyspark import StorageLevel
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from gatsy.store.base import Json

LANDMARKS = 16
PAGERANK_STEPS = 20
_HUBS = 20


def network_statistics(artists: DataFrame, edges: DataFrame) -> tuple[DataFrame, Json]:
    """Each artist's component, triangles, clustering and PageRank, and the figures of the whole graph."""
    from graphframes import GraphFrame

    ends = (
        F.least("artist", "neighbor").cast("long").alias("src"),
        F.greatest("artist", "neighbor").cast("long").alias("dst"),
    )
    pairs = edges.select(*ends).distinct().cache()
    vertices = artists.select(F.col("index").cast("long").alias("id")).cache()
    once = GraphFrame(vertices, pairs)
    both_ways = GraphFrame(vertices, pairs.union(pairs.select(F.col("dst").alias("src"), F.col("src").alias("dst"))))
    # GraphX's components need no checkpoint folder, so there is none to lose.
    components = once.connectedComponents(algorithm="graphx").select("id", "component")
    triangles = once.triangleCount(StorageLevel.MEMORY_AND_DISK).select("id", F.col("count").alias("triangles"))
    ranks = both_ways.pageRank(maxIter=PAGERANK_STEPS).vertices

    wedges = F.col("degree").cast("long") * (F.col("degree") - 1) / 2
    table = (
        artists.select(F.col("id").alias("artist"), F.col("index").alias("id"), "name", "degree", "hash")
        .join(components, "id")
        .join(triangles, "id")
        .join(ranks.select("id", (F.col("pagerank") / vertices.count()).alias("pagerank")), "id")
        .withColumn("clustering", F.when(wedges > 0, F.col("triangles") / wedges).otherwise(0.0))
        .cache()
    )

    totals = table.agg(
        F.count("id"), F.mean("clustering"), F.sum("triangles"), F.sum(wedges), F.countDistinct("component")
    )
    count, clustering, corners, all_wedges, parts = totals.collect()[0]
    giant, size = table.groupBy("component").count().orderBy(F.desc("count"), "component").head(1)[0]

    # Paths are measured from a sample of the giant component.
    landmarks = [row.id for row in table.where(F.col("component") == giant).orderBy("hash").head(LANDMARKS)]
    distances = both_ways.shortestPaths(landmarks).select(F.explode(F.map_values("distances")).alias("steps"))
    mean_path, longest = distances.where("steps > 0").agg(F.mean("steps"), F.max("steps")).collect()[0]

    hubs = table.orderBy(F.desc("pagerank"), "id").select("artist", "name", "degree", "pagerank").head(_HUBS)
    statistics = {
        "components": parts,
        "giant_share": round(size / count, 6),
        "triangles": corners // 3,
        "mean_clustering": round(clustering, 6),
        "transitivity": round(corners / all_wedges, 6) if all_wedges else 0.0,
        "landmarks": len(landmarks),
        "mean_shortest_path": mean_path and round(mean_path, 6),
        "longest_shortest_path_seen": longest,
        "hubs": [hub.asDict() for hub in hubs],
    }
    return table.select("artist", "component", "triangles", "clustering", "pagerank"), statistics
