"""Genre labels, made from tag votes as in the paper (section IV-B), and the table of predicted genres."""

from collections import Counter
from dataclasses import dataclass
from importlib.util import find_spec

import pyarrow as pa
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gatsy.errors import GatsyError, InputError
from gatsy.evaluation.genres import compute_f1_scores, compute_homophily
from gatsy.model.hashing import hash_splitmix64
from gatsy.model.paper import make_genre_head
from gatsy.model.sparse import CsrMatrix, add_matrices
from gatsy.scoring.run_data import RunData
from gatsy.scoring.scorer import Scorer
from gatsy.store import paths
from gatsy.store.base import Json

_ORIGINS = ("given", "votes", "mapped", "neighbors")
_PROMPT = "{} is the genre played by the artist {}"
_HEAD_STEPS = 300
_HEAD_BATCH_SIZE = 512


@dataclass(frozen=True)
class Labels:
    """A tensor has an index for each artist, or -1."""

    genres: list[str]
    genre: Tensor
    origin: Tensor
    """Into `_ORIGINS`."""
    training_genre: Tensor
    is_held_out: Tensor
    """Whose labels the head is scored on, and never sees."""
    homophily: Json


def has_labels(data: RunData) -> bool:
    return bool(data.config.genres) or "genre" in data.artists.column_names


def build_labels(data: RunData, graph: CsrMatrix, training_graphs: list[CsrMatrix]) -> Labels | None:
    """With votes, an artist that has no label takes its neighbors' in `graph`, or for training in `training_graphs`."""
    columns = data.artists.column_names
    given = data.artists["genre"].to_pylist() if "genre" in columns else []
    labels = _label_by_votes(data) if data.config.genres else {}
    labels |= {index: (genre, "given") for index, genre in enumerate(given) if genre}
    if not labels:
        return None
    genres = sorted({genre for genre, _ in labels.values()})
    genre_indices = {genre: index for index, genre in enumerate(genres)}
    codes = {row: (genre_indices[genre], _ORIGINS.index(origin)) for row, (genre, origin) in labels.items()}
    genre, origin = torch.tensor([codes.get(row, (-1, -1)) for row in range(data.artist_count)], device=data.device).T

    if "split" in columns:
        is_held_out, is_trainable = data.get_split_mask("test"), data.get_split_mask("train")
    else:
        is_held_out = hash_splitmix64(data.get_column("hash"), data.config.seed) % 10 == 0
        is_trainable = ~is_held_out
    is_held_out = is_held_out & (genre >= 0)
    training_genre = torch.where(is_trainable, genre, -1)
    if data.config.genres:
        training_graph = add_matrices(training_graphs).coalesce("amax")
        training_genre = torch.where(is_trainable, _fill_by_majority(training_genre, training_graph), -1)
        filled = _fill_by_majority(genre, graph)
        genre, origin = filled, torch.where(filled != genre, _ORIGINS.index("neighbors"), origin)
    return Labels(genres, genre, origin, training_genre, is_held_out, compute_homophily(graph, genre))


def predict_genres(data: RunData, labels: Labels, scorer: Scorer, head: nn.Module | None) -> tuple[pa.Table, Json]:
    """Return the table, and the figures for the manifest. Without a jointly trained `head`, one is fitted."""
    predicted = torch.full_like(labels.genre, -1)
    confidence = torch.zeros(len(predicted))
    f1 = None
    if scorer.term_widths:
        head = head or _fit_head(scorer.embeddings, labels, data.config.seed)
        with torch.no_grad():
            best = [head(rows).softmax(1).max(1) for rows in scorer.embeddings.split(65_536)]
        confidence, predicted = map(torch.cat, zip(*best, strict=True))
        predicted = torch.where(scorer.is_known, predicted, -1)
        is_scored = labels.is_held_out & scorer.is_known
        f1 = compute_f1_scores(predicted[is_scored], labels.genre[is_scored])

    def decode(codes: Tensor, names: list[str]) -> pa.Array:
        values = codes.cpu().numpy()
        return pa.array(names, pa.string()).take(pa.array(values, mask=values < 0))

    table = pa.table(
        {
            "artist": data.artists["id"],
            "label": decode(labels.genre, labels.genres),
            "label_origin": decode(labels.origin, list(_ORIGINS)),
            "predicted": decode(predicted, labels.genres),
            "confidence": pa.array(confidence.cpu().numpy(), mask=(predicted < 0).cpu().numpy()),
        }
    )
    counts = {name: int((labels.origin == index).sum()) for index, name in enumerate(_ORIGINS)}
    return table, {"genres": len(labels.genres), "labels": counts, **labels.homophily, "f1": f1}


def _fit_head(embeddings: Tensor, labels: Labels, seed: int) -> nn.Module:
    torch.manual_seed(seed)
    head = make_genre_head(embeddings.shape[1], len(labels.genres)).to(embeddings.device)
    pool = (labels.training_genre >= 0).nonzero()[:, 0]
    optimizer = torch.optim.AdamW(head.parameters(), weight_decay=0.5)
    for step in range(_HEAD_STEPS if len(pool) else 0):
        optimizer.param_groups[0]["lr"] = 0.01 * (1 - step / _HEAD_STEPS)
        rows = pool[torch.randint(len(pool), (_HEAD_BATCH_SIZE,), device=pool.device)]
        optimizer.zero_grad()
        F.cross_entropy(head(F.dropout(embeddings[rows], 0.3)), labels.training_genre[rows]).backward()
        optimizer.step()
    return head


def _fill_by_majority(genre: Tensor, graph: CsrMatrix) -> Tensor:
    """Give each unlabelled artist the commonest label of its neighbors. Ties go to the first genre."""
    graph = graph.filter_entries(graph.expand_rows(genre < 0) & (genre[graph.indices] >= 0))
    votes = CsrMatrix(graph.indptr, genre[graph.indices].int(), torch.ones_like(graph.values), graph.column_count)
    return genre.maximum(votes.coalesce("sum").sort_by_value().to_padded(1)[0][:, 0])


def _label_by_votes(data: RunData) -> dict[int, tuple[str, str]]:
    config = data.config.genres
    assert config
    table = data.read_table(paths.VOTES).group_by(["artist", "tag"]).aggregate([("votes", "sum")])
    rows = [(row["artist"], row["tag"], row["votes_sum"]) for row in table.to_pylist() if row["votes_sum"] > 0]
    artists_with = Counter(tag for _, tag, _ in rows)
    genres = sorted(artists_with, key=lambda tag: (-artists_with[tag], tag))[: config.top]
    labels: dict[int, tuple[str, str]] = {}
    rare: dict[int, str] = {}
    for artist, tag, _ in sorted(rows, key=lambda row: (-row[2], -artists_with[row[1]], row[1])):
        if tag in genres:
            labels.setdefault(artist, (tag, "votes"))
        else:
            rare.setdefault(artist, tag)
    rare = {artist: tag for artist, tag in sorted(rare.items()) if artist not in labels}
    if config.mapper and rare:
        names = data.artists["name"].take(list(rare)).to_pylist()
        nearest = _map_tags_to_genres(config.mapper, list(rare.values()), names, genres, str(data.device))
        labels |= {artist: (genre, "mapped") for artist, genre in zip(rare, nearest, strict=True)}
    return labels


def _map_tags_to_genres(model: str, tags: list[str], names: list[str], genres: list[str], device: str) -> list[str]:
    """Return the nearest genre of each tag, by the paper's equation 7."""
    if not find_spec("sentence_transformers"):
        raise GatsyError('genres.mapper needs more: run pip install ".[genres]" in gatsy\'s folder.')
    from sentence_transformers import SentenceTransformer

    try:
        encoder = SentenceTransformer(model, device=device)
    except OSError as error:
        raise InputError(f'genres.mapper is "{model}", which cannot be loaded: {str(error).splitlines()[0]}') from None
    nearest = []
    for start in range(0, len(tags), 256):
        pairs = zip(tags[start : start + 256], names[start : start + 256], strict=True)
        prompts = [_PROMPT.format(genre, name) for tag, name in pairs for genre in (tag, *genres)]
        vectors = encoder.encode(
            prompts, batch_size=256, convert_to_tensor=True, normalize_embeddings=True, show_progress_bar=False
        )
        vectors = vectors.view(-1, 1 + len(genres), vectors.shape[1])  # [artists, 1 + genres, d]
        nearest += [genres[best] for best in (vectors[:, 1:] * vectors[:, :1]).sum(2).argmax(1).tolist()]
    return nearest
