"""The README's example, as written."""

import os
import re
import shlex
import sys

from helpers import ROOT, gatsy, shell, synthetic_csv

README = (ROOT / "README.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", README, re.S)


def test_the_readmes_commands(tmp_path, monkeypatch, spark, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "gatsy.yaml").write_text(blocks("yaml")[0])
    log = synthetic_csv().replace("list,artist", "playlist,artist").replace(",0\n", ",Radiohead\n")
    (tmp_path / "playlists.csv").write_text(log)
    commands = [shlex.split(line, comments=True) for block in blocks("sh") for line in block.splitlines()]
    results = [gatsy(*words[1:]) for words in commands if words[0] == "gatsy"]
    assert len(results[-1].out.splitlines()) > 3
    exec(blocks("python")[0])
    assert "Neighbor(artist=" in capsys.readouterr().out
    assert (tmp_path / "store/runs" / os.listdir(tmp_path / "store/runs")[0] / "logs/train.log").exists()
    for words in commands:
        if words[0] == "make":
            shell(*words, "--dry-run", cwd=ROOT)


def test_a_missing_jdk_gets_one_line(tmp_path):
    result = shell(sys.executable, "-m", "gatsy", "demo", tmp_path / "demo", status=1, env={"PATH": ""})
    assert result.err.splitlines()[-1].startswith("error: Spark needs Java")
    assert "Traceback" not in result.err
