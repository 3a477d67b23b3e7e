# Radio playlists with typed names, as WFMU publishes them. A show is a DJ and a date.
store: ../store
sources:
  radio:
    kind: playlists
    path: ../data/wfmu/playlists.csv.gz
    columns: {context: [DJ, AirDate], name: Artist}
block:
  patterns: ["music behind dj"]
