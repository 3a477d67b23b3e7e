# Last.fm-360K. Rows without an MBID are counted out; `columns: {artist: null}` matches by name and keeps them.
store: ../store
sources:
  log: {preset: lastfm-360k, path: ../data/usersha1-artmbid-artname-plays.tsv}
