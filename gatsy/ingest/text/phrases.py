"""Finding a dictionary's terms, or artists' names, in a text: whole words only, and all in one pass."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import ahocorasick

from gatsy.ingest.text.words import split


@dataclass(frozen=True)
class Phrases:
    meanings: dict[str, str]
    """What each phrase stands for, by its words with spaces between."""

    @classmethod
    def of(cls, pairs: Iterable[tuple[str, str]]) -> "Phrases":
        """From (phrase, meaning). A phrase with several meanings has none."""
        found: dict[str, set[str]] = {}
        for phrase, meaning in pairs:
            found.setdefault(" ".join(split(phrase)), set()).add(meaning)
        return cls({key: meanings.pop() for key, meanings in found.items() if key and len(meanings) == 1})

    @cached_property
    def _automaton(self) -> Any:
        automaton = ahocorasick.Automaton()
        for key in self.meanings:
            automaton.add_word(f" {key} ", key)
        automaton.make_automaton()
        return automaton

    def find(self, words: list[str]) -> list[str]:
        """The phrases' keys. One that lies within a longer one is not found: Pink Floyd is not Pink."""
        matches = self._automaton.iter(f" {' '.join(words)} ") if self.meanings else ()
        found = []
        reach = -1
        for _, end, key in sorted((end - len(key), -end, key) for end, key in matches):
            if -end > reach:
                found.append(key)
                reach = -end
        return found


def mentions(names: Phrases, text: str, words: list[str], keywords: list[str]) -> list[str]:
    """A one-word name, such as Kiss, counts only with a capital letter and on a page that has a keyword."""
    about_music = not keywords or any(set(split(keyword)) <= set(words) for keyword in keywords)
    capitalized = {word for token in text.split() if not token.islower() for word in split(token)}
    plain = (key for key in names.find(words) if " " in key or (about_music and key in capitalized))
    return [names.meanings[key] for key in plain]
