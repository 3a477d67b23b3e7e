# Last.fm-1K. Rows without an MBID are counted out; `columns: {artist: null}` matches by name and keeps them.
store: ../store
sources:
  log: {preset: lastfm-1k, path: ../data/userid-timestamp-artid-artname-traid-traname.tsv}
