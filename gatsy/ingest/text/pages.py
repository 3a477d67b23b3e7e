"""Web pages to text, with Baumann and Hummel's filters."""

import re
from dataclasses import dataclass

from selectolax.lexbor import LexborHTMLParser

from gatsy.ingest.text.words import split

_MARKUP = re.compile(r"<!doctype html|</(html|body|p|div|a|b|i|span|td|li|h\d)>|<br ?/?>|<p>", re.IGNORECASE)
_LONGEST_BYTES = 40_000
_SHORTEST_CELL = 60
_OPENING = 500


@dataclass(frozen=True)
class Page:
    text: str
    title: str = ""

    @classmethod
    def parse(cls, content: str, filtered: bool) -> "Page":
        if not _MARKUP.search(content):
            return cls(content)
        tree = LexborHTMLParser(content)
        title = "".join(node.text() for node in tree.css("title"))
        tree.strip_tags(["head", "script", "style", "noscript", "template"])
        # Table cells that hold no full sentence are mostly menus and advertisements.
        for cell in reversed(tree.css("td, th")) if filtered else ():
            text = cell.text().strip()
            if len(text) <= _SHORTEST_CELL or not re.search("[.!?\u3002]", text):
                cell.decompose()
        for block in tree.css("br, p, div, li, td, th, h1, h2, h3, h4, h5, h6"):
            block.insert_after("\n")
        return cls(tree.text(), title)

    def passes(self, url: str, name: str, keywords: list[str], least: int) -> bool:
        """Whether it is short enough, and its address, title and opening speak of music or of its artist."""
        parts = (url, self.title, self.text.strip()[:_OPENING])
        spotted = "  ".join(f" {' '.join(split(part))} " for part in parts)
        phrases = (" ".join(split(each)) for each in (*keywords, name))
        score = sum(len(re.findall(f"(?<= ){re.escape(phrase)}(?= )", spotted)) for phrase in phrases if phrase)
        return len(self.text.encode()) <= _LONGEST_BYTES and score >= least
