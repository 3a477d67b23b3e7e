"""The stock way, written with care: python self_join.py cosine|listens INPUT OUTPUT

Integer ids, each pair joined once, the log cached and partitioned by context, small tables broadcast, and a
top-k window that Spark cuts before it shuffles.
"""

import sys

from pyspark.sql import SparkSession

_IDS = "select artist as name, row_number() over (order by artist) as id from (select distinct artist from log)"
_COSINE = {
    "members": """
        select distinct context, id from (
            select /*+ broadcast(ids), repartition(context) */ context, id from log join ids on artist = name)""",
    "totals": "select id, count(*) as total from members group by id",
}
_COSINE_PAIRS = """
    select /*+ broadcast(x, y) */ a, b, cast(n / sqrt(x.total * y.total) as float) as score
    from (select /*+ shuffle_hash(r) */ l.id as a, r.id as b, count(*) as n
          from members l join members r on l.context = r.context and l.id < r.id group by 1, 2)
    join totals x on a = x.id join totals y on b = y.id"""
# As ListenBrainz does: a long silence ends a session, and a listener adds at most 5 to a pair.
_LISTENS = {
    "members": """
        select distinct user, session, id from (
            select user, id, sum(fresh) over (partition by user order by time) as session from (
                select /*+ broadcast(ids) */ user, id, time,
                       if(time - lag(time) over (partition by user order by time) > 1800, 1, 0) as fresh
                from log join ids on artist = name))""",
}
_LISTENS_PAIRS = """
    select a, b, cast(sum(n) as float) as score from (
        select l.id as a, r.id as b, least(count(*), 5) as n
        from members l join members r on l.user = r.user and l.session = r.session and l.id < r.id
        group by l.user, l.id, r.id)
    group by a, b"""
_TOP = """
    select /*+ broadcast(x, y) */ x.name as artist, rank, y.name as neighbor, score from (
        select *, row_number() over (partition by a order by score desc, b) as rank
        from (select inline(array(struct(a, b), struct(b as a, a as b))), score from pairs))
    join ids x on a = x.id join ids y on b = y.id where rank <= 100"""

if __name__ == "__main__":
    kind, source, target = sys.argv[1:]
    settings = {
        "spark.driver.memory": "8g",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "64",
        "spark.sql.requireAllClusterKeysForCoPartition": "false",
    }
    spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
    spark.read.parquet(source).createTempView("log")
    for name, query in {"ids": _IDS, **(_COSINE if kind == "cosine" else _LISTENS)}.items():
        spark.sql(query).cache().createTempView(name)
    spark.sql(_COSINE_PAIRS if kind == "cosine" else _LISTENS_PAIRS).createTempView("pairs")
    spark.sql(_TOP).write.mode("overwrite").parquet(target)
