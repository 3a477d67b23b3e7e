# A ListenBrainz dump, Parquet or JSON lines, or one user's export.
store: ../store
sources:
  log: {preset: listenbrainz, path: ../data/listens}
