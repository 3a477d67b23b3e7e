# HetRec 2011's Last.fm plays and tags.
store: ../store
artists:
  path: ../data/lastfm-2k/artists.dat
  columns: {artist: id, name: name}
sources:
  plays:
    kind: collections
    path: ../data/lastfm-2k/user_artists.dat
    columns: {context: userID, artist: artistID, weight: weight}
  tags:
    kind: tags
    path: ../data/lastfm-2k/user_taggedartists.dat
    columns: {artist: artistID, tag: tagID}
