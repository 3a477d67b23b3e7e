# Spotify's Million Playlist Dataset.
store: ../store
sources:
  log: {preset: spotify-mpd, path: ../data/mpd.slice.*.json}
