"""The manual's examples, as written, and its links."""

import re
import shlex
from pathlib import Path

import pytest
from helpers import ROOT, gatsy, synthetic_csv

from gatsy import Neighbors

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.S | re.M)


def blocks(page, language):
    return [text for found, text in BLOCK.findall((ROOT / "docs" / page).read_text()) if found == language]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", BLOCK.sub("", page.read_text())):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@pytest.mark.parametrize("page", ["inputs.md", "measures.md", "names.md"])
def test_the_first_example_prints_what_the_page_shows(page, tmp_path, monkeypatch, spark):
    monkeypatch.chdir(tmp_path)
    Path("radio.csv").write_text(blocks(page, "csv")[0])
    Path("gatsy.yaml").write_text(blocks(page, "yaml")[0])

    for example in blocks(page, "")[0].split("$ gatsy ")[1:]:
        command, _, shown = example.partition("\n")
        assert shown in gatsy(*shlex.split(command)).out


def test_the_python_page(tmp_path, monkeypatch, spark, capsys):
    monkeypatch.chdir(tmp_path)
    log = synthetic_csv().replace("list,artist", "playlist,artist").replace(",0\n", ",Radiohead\n")
    Path("playlists.csv").write_text(log)

    exec("\n".join(blocks("python.md", "python")), {})
    printed = capsys.readouterr().out
    assert "Neighbor(artist=" in printed
    assert "run tuesday was not published" in printed

    gatsy(*shlex.split(blocks("python.md", "sh")[0])[1:])
    assert Neighbors.open("store").run_id == "tuesday"
