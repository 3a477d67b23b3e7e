"""A table of documents to the fields of rows: their terms, the artists that they mention, or their style."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gatsy.arrays.cells import lengths, lists
from gatsy.arrays.hashing import hash_texts, mix
from gatsy.arrays.parallel import pair_keys
from gatsy.config.texts import Documents
from gatsy.ingest.text.pages import Page
from gatsy.ingest.text.phrases import Phrases, mentions
from gatsy.ingest.text.words import split, stemmer, words
from gatsy.names import name_key

Fields = dict[str, pa.Array]
_TEXT_LISTS = pa.list_(pa.string())


def term_fields(documents: int, sets: list[tuple[np.ndarray, np.ndarray]]) -> Fields:
    """Each document's distinct terms and their counts, from (document, term hash) for each time that one occurs."""
    document, term = map(np.concatenate, zip(*sets, strict=True))
    coded = pa.array(term.view(np.int64)).dictionary_encode()
    keys, counts = np.unique(pair_keys(document, coded.indices.to_numpy()), return_counts=True)
    sizes = np.bincount(keys >> 32, minlength=documents)
    terms = coded.dictionary.take(keys & 0xFFFFFFFF)
    return {"terms": lists(terms, sizes), "counts": lists(pa.array(counts.astype(np.float32)), sizes)}


def hashed(terms: pa.ListArray) -> tuple[np.ndarray, np.ndarray]:
    return np.repeat(np.arange(len(terms)), lengths(terms)), hash_texts(pc.list_flatten(terms))


@dataclass(frozen=True)
class Analyzer:
    source: Documents
    dictionary: Phrases | None = None
    names: Phrases | None = None
    """Artists' names, to their ids. None on the pass that is still finding out who the artists are."""
    id_of_name: dict[str, str] = field(default_factory=dict)

    def __call__(
        self, contents: pa.Array, credits: Fields, urls: list[str], drop: Callable[[str, np.ndarray], None]
    ) -> Fields:
        source = self.source
        count = len(contents)
        pages = [Page.parse(content or "", source.page_filters) for content in contents.to_pylist()]
        if source.page_filters:
            names = credits["name"].to_pylist() if "name" in credits else [[]] * count
            passing = [
                page.passes(url or "", " ".join(name), source.keywords, source.min_page_score)
                for page, url, name in zip(pages, urls, names, strict=True)
            ]
            drop("filtered page", ~np.array(passing))

        texts = [page.text for page in pages]
        if source.method == "style":
            from gatsy.ingest.text.style import style

            return {"values": pa.array(list(map(style, texts)), pa.list_(pa.float32()))}
        if source.method == "mentions":
            return self._credits(texts, credits, drop)
        if source.needs_names and self.names is None:
            # This pass only finds the documents' artists, so any one term will do.
            return term_fields(count, [(np.arange(count), np.zeros(count, np.uint64))])
        kinds = ["dictionary"] if self.dictionary else source.terms
        fields = term_fields(count, [self._terms(kind, texts) for kind in kinds])
        drop("no terms", lengths(fields["terms"]) == 0)
        return fields

    def _terms(self, kind: str, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        if kind in ("unigrams", "bigrams"):
            document, term = hashed(words(pa.array(texts, pa.string()), self.source.stem))
            if kind == "unigrams":
                return document, term
            inside = document[1:] == document[:-1]
            return document[1:][inside], (mix(term[:-1]) ^ term[1:])[inside]

        if kind == "artist-names":
            found = [[f"artist {each}" for each in named] for named in self._mentioned(texts)]
        elif self.dictionary:
            found = [self.dictionary.find(each) for each in words(pa.array(texts, pa.string())).to_pylist()]
        else:
            from gatsy.ingest.text import grammar

            extract = grammar.adjectives if kind == "adjectives" else grammar.noun_phrases
            stem = stemmer(self.source.stem)
            found = [[" ".join(stem(split(each))) for each in extract(text) if split(each)] for text in texts]
        return hashed(pa.array(found, _TEXT_LISTS))

    def _mentioned(self, texts: list[str]) -> list[list[str]]:
        assert self.names
        pairs = zip(texts, words(pa.array(texts, pa.string())).to_pylist(), strict=True)
        return [mentions(self.names, text, own, self.source.keywords) for text, own in pairs]

    def _credits(self, texts: list[str], credits: Fields, drop: Callable[[str, np.ndarray], None]) -> Fields:
        """A page is a context that holds its own artist, if it has one, and those that it mentions."""
        fields = {"context": pa.array(hash_texts(pa.array(texts, pa.string())).view(np.int64))}
        nobody = pa.array([[]] * len(texts), _TEXT_LISTS)
        if self.names is None:
            return fields | {"artist": nobody} | credits
        own = credits.get("artist", credits.get("name", nobody)).to_pylist()
        if "artist" not in credits:
            own = [[self.id_of_name.get(name_key(name), name) for name in names] for names in own]
        named = [sorted({*mine, *found}) for mine, found in zip(own, self._mentioned(texts), strict=True)]
        artists = pa.array(named, _TEXT_LISTS)
        drop("no artist", lengths(artists) == 0)
        return fields | {"artist": artists, "name": nobody}
