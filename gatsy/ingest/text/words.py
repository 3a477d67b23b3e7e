"""Texts to words, in any script."""

import functools
import unicodedata
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
import Stemmer

from gatsy.arrays.cells import lengths, lists
from gatsy.errors import InputError, suggest

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_WORD = regex.compile(rf"(?V1)(?P<unspaced>[{_UNSPACED}--\p{{P}}]+)|[[\p{{L}}\p{{N}}\p{{M}}]--{_UNSPACED}]+")


@functools.lru_cache(1 << 18)
def split(text: str) -> tuple[str, ...]:
    """Folded words. Scripts that are written without spaces give overlapping pairs of characters."""
    if text.isascii() and text.isalnum():
        return (text.lower(),)
    words: list[str] = []
    for match in _WORD.finditer(unicodedata.normalize("NFKC", text).casefold()):
        run = match[0]
        words += [run[at : at + 2] for at in range(len(run) - 1)] if match["unspaced"] and len(run) > 1 else [run]
    return tuple(words)


def stemmer(language: str | None) -> Callable[[tuple[str, ...]], list[str]]:
    if language is None:
        return list
    if language not in Stemmer.algorithms():
        known = Stemmer.algorithms()
        raise InputError(f'stem is "{language}". It can be: {", ".join(known)}.{suggest(language, known)}')
    return Stemmer.Stemmer(language).stemWords


def words(texts: pa.Array, language: str | None = None) -> pa.ListArray:
    """Each text's words, in order. Python sees each distinct token once, and Arrow does the rest."""
    tokens = pc.utf8_split_whitespace(texts)
    stem = stemmer(language)
    coded = pc.list_flatten(tokens).dictionary_encode()
    of_token = [stem(split(token)) for token in coded.dictionary.to_pylist()]
    pieces = pa.array(of_token, pa.list_(pa.string())).take(coded.indices)
    ends = np.append(0, np.cumsum(lengths(pieces)))[np.append(0, np.cumsum(lengths(tokens)))]
    return lists(pc.list_flatten(pieces), np.diff(ends))
