# A service's own listens, retrained every night on the last 90 days.
store: s3://music/gatsy
artists:
  path: s3://music/catalog/artists
  columns: {artist: artist_id, name: name}
sources:
  listens:
    kind: listens
    path: s3://music/listens
    partition: dt
    since: 90d
    half_life: 30d
    columns: {user: user_id, artist: artist_id, time: played_at, played_ms: ms_played}
    where: not is_autoplay
model: {warm_start: true}
