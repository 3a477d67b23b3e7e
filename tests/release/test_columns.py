"""Support, confidence and bias pass through the checks and the editors' rules, and a run may lack them."""

import pytest
from handmade import neighbor_table, write_run
from helpers import ROOT, read_folder

from gatsy import Neighbors
from gatsy.errors import Damaged
from gatsy.release.checks import top_tens, verify
from gatsy.release.editions import edition
from gatsy.release.report import write_report
from gatsy.release.rules import Rules
from gatsy.release.verdicts import Verdict, record_verdict
from gatsy.store import open_store
from gatsy.store.tables import NEIGHBORS, NEIGHBORS_0_2

LISTS = {
    "a": [("b", 3, 9, 0.75), ("c", 2, 5, 0.5), ("d", 1, 0, 0.25)],
    "b": [("a", 3, 9, 1), ("d", 2, 4, 0)],
    "c": [("a", 2, 5, None)],
    "d": [("b", 2, 4, 0.5)],
}


@pytest.mark.parametrize(
    ("entry", "bias", "fault"),
    [
        (("a", 1, None, 0.5), 0, "its columns are not"),
        (("a", 1, -1, 0.5), 0, "a support is negative"),
        (("a", 1, 3, 1.5), 0, "a confidence is not between"),
        (("a", 1, 3, -0.5), 0, "a confidence is not between"),
        (("a", 1, 3, float("nan")), 0, "a confidence is not between"),
        (("a", 1, 3, 0.5), float("inf"), "its biases are not finite"),
        (("a", 1, 3, 0.5), None, "its biases are not finite"),
    ],
)
def test_an_impossible_value_is_damage(tmp_path, entry, bias, fault):
    manifest = write_run(tmp_path, "r", LISTS | {"e": [entry]}, embeddings={"a": ([1.0], bias)})
    with pytest.raises(Damaged, match=fault):
        verify(open_store(str(tmp_path)), manifest["files"])


def test_all_parts_of_a_table_have_the_same_columns(tmp_path):
    other = {"neighbors/z": neighbor_table({"e": [("a", 1)]}, NEIGHBORS_0_2)}
    manifest = write_run(tmp_path, "r", LISTS, tables=other)
    with pytest.raises(Damaged, match="its columns are not"):
        verify(open_store(str(tmp_path)), manifest["files"])


@pytest.mark.parametrize("schema", [NEIGHBORS, NEIGHBORS_0_2], ids=["new", "0.2"])
def test_an_edition_has_the_columns_of_its_run(tmp_path, schema):
    store = open_store(str(tmp_path))
    manifest = write_run(tmp_path, "r", LISTS, embeddings={"a": ([1.0], 0.5)}, schema=schema)
    edited = edition(store, manifest, Rules(pin=[["a", "d"]], ban=[["b", "d"]]))

    expected = {
        "a": [("d", 3, 0, 0.25), ("b", 3, 9, 0.75), ("c", 2, 5, 0.5)],
        "b": [("a", 3, 9, 1)],
        "c": [("a", 2, 5, None)],
        "d": [("a", 0, 0, None)],
    }
    assert read_folder(tmp_path, f"runs/{edited}/neighbors").equals(neighbor_table(expected, schema))
    assert read_folder(tmp_path, f"runs/{edited}/embeddings")["bias"].to_pylist() == [0.5]
    assert verify(store, store.read_json(f"runs/{edited}/manifest.json")["files"]).num_rows == 6


@pytest.mark.parametrize(
    ("rules", "rewritten"),
    [
        (Rules(exclude=["d"]), [True, False]),
        (Rules(exclude=["e"]), [False, True]),
        (Rules(ban=[["e", "f"]]), [False, True]),
        (Rules(exclude=["c"]), [True] * 2),
    ],
)
def test_an_edition_copies_the_parts_that_no_rule_touches(tmp_path, rules, rewritten):
    store = open_store(str(tmp_path))
    other = {"neighbors/z": neighbor_table({"e": [("c", 2, 3, 0.5), ("f", 1, 3, 0.5)]})}
    manifest = write_run(tmp_path, "r", LISTS, {"e": ("E", 1), "f": ("F", 1)}, tables=other)
    edited = edition(store, manifest, rules)

    originals = {store.read(key) for key in store.keys("runs/r/neighbors")}
    assert [store.read(key) not in originals for key in store.keys(f"runs/{edited}/neighbors")] == rewritten
    files = store.read_json(f"runs/{edited}/manifest.json")["files"]
    assert verify(store, files).equals(top_tens(store, files))
    assert Neighbors(store, run_id=edited).similar("b")[0].artist == "a"


@pytest.mark.parametrize("schema", [NEIGHBORS, NEIGHBORS_0_2], ids=["a bad value", "other columns"])
def test_a_run_with_such_damage_still_gets_its_report(tmp_path, schema):
    store = open_store(str(tmp_path))
    other = {"neighbors/z": neighbor_table({"d": [("a", 1, 3, float("nan"))]}, schema)}
    written = write_run(tmp_path, "r", {"a": LISTS["a"]}, tables=other)
    record_verdict(store, Verdict("r", "damaged"))
    write_report(store, open_store(str(ROOT / "tests/stores/format-1")).read_json("runs/first/manifest.json") | written)
    assert b"Refused as damaged" in store.read("runs/r/report.html")
