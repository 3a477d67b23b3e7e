import re
import sys

import pytest
import yaml
from helpers import ROOT, gatsy, shell

from gatsy import version
from gatsy.config import load_config
from gatsy.config.load import presets, validate
from gatsy.errors import InputError

BASE = "store: out\nsources:\n  plays: {kind: collections, path: in.csv, columns: {context: no, artist: a}}\n"


@pytest.fixture
def load(tmp_path):
    def load(*overrides, text=BASE):
        (tmp_path / "c.yaml").write_text(text)
        return load_config(str(tmp_path / "c.yaml"), overrides)

    return load


def test_paths_start_at_the_file_and_text_stays_text(load, tmp_path):
    config = load("neighbors.k=200", "block.artists=[007, true]", "spark.driver.memory=8g")
    assert (config.store, config.sources["plays"].path) == (str(tmp_path / "out"), [str(tmp_path / "in.csv")])
    assert (config.neighbors.k, config.block.artists) == (200, ["007", "true"])
    assert (config.sources["plays"].columns.context, config.spark) == (["no"], {"spark.driver.memory": "8g"})


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("neighbours.k=1", r'^neighbours is not a setting.*Did you mean "neighbors"'),
        ("sources.plays.columns.artsit=x", r'^sources\.plays\.columns\.artsit is not a.*Did you mean "artist"'),
        ("sources.plays.kind=playlist", r'^sources\.plays\.kind is "playlist".*Did you mean "playlists"'),
        ("sources.plays.measure=cosin", r'^sources\.plays\.measure is "cosin".*Did you mean "cosine"'),
        ("sources.plays.preset=lastfm1k", 'Did you mean "lastfm-1k"'),
        ("sources.plays.measure=proximity", "needs an order"),
        ("sources.plays.columns.artist=null", r"^sources\.plays\.columns: map `artist`"),
        ("sources.plays.encoding=ansi-x", r"^sources\.plays\.encoding"),
        ("neighbors.k=0", r'^neighbors\.k is "0": it should be greater'),
        ("neighbors.only.paht=x", r'^neighbors\.only\.paht.*Did you mean "path"'),
        ("graph=3", "^graph should hold keys"),
        ("model.encoder=gin", "need `recipe: paper`"),
        ("store=s3://key:secret@music", "^store: give keys in AWS_ACCESS_KEY_ID"),
        ("store=s3://", "name a bucket"),
        ("sources.plays.path=s3:///plays", "name a bucket"),
        ("sources.plays.encoding=base64", "use an encoding"),
        ("k", "not an override"),
    ],
)
def test_a_mistake_names_its_place_and_the_nearest_choice(load, override, message):
    with pytest.raises(InputError, match=message):
        load(override)


@pytest.mark.parametrize(
    ("text", "message"), [(BASE + "store: x", "given twice"), ("a: [", "not valid YAML"), ("", "should hold")]
)
def test_broken_yaml(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text=text)


def test_a_where_adds_to_the_presets_own():
    def where(**own):
        source = {"preset": "scrobbler-log", "path": "logs", **own}
        return validate({"store": "s", "sources": {"log": source}}).sources["log"].where

    assert where(where="a or b") == f"({where()}) and (a or b)"
    assert where(where=None) is None


def test_a_missing_config_exits_2():
    assert "cannot read the config" in gatsy("run", "absent.yaml", status=2).err


def test_every_config_in_conf_and_in_the_docs_loads():
    configs = [load_config(str(path)) for path in (ROOT / "conf").glob("*.yaml")]
    assert {source.preset for config in configs for source in config.sources.values()} >= presets().keys()
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    examples = [text for page in pages for text in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S)]
    assert len(examples) > 5
    for example in examples:
        validate(yaml.safe_load(BASE.replace(": no", ": c")) | yaml.safe_load(example))


def test_the_reference_is_current():
    assert shell(sys.executable, ROOT / "docs/reference.py").out == (ROOT / "docs/config.md").read_text()


def test_first_steps_get_answers(tmp_path):
    assert gatsy("--version").out == f"gatsy {version()}\n"
    assert "build-graph" in gatsy(status=2).err
    assert "no kind of store" in gatsy("similar", "gs://music/gatsy", "a", status=2).err
    assert "takes the config" in gatsy("build-graph", tmp_path, "--run-id", "a", status=2).err
    assert "is data, not a config" in gatsy("run", tmp_path / "playlists.csv", status=2).err
