# The GATSY paper's network and protocol on Olga. `gatsy evaluate` prints the test scores.
store: ../store
artists:
  path: ../data/olga/artists.tsv
  columns: {artist: artist, split: split}
sources:
  experts:
    kind: edges
    path: ../data/olga/edges.tsv
    columns: {artist: artist, neighbor: neighbor}
model: {recipe: paper}
