"""The shortest chains between two artists in a run's graph."""

from typing import NamedTuple

import numpy as np

from gatsy.explore.run_table import RunTable
from gatsy.store import paths
from gatsy.store.base import Json
from gatsy.store.lists import linked_edges
from gatsy.store.tables import read_parts, under


class _Links(NamedTuple):
    """Parallel arrays. A link may be followed either way."""

    artist: np.ndarray
    neighbor: np.ndarray
    place: np.ndarray
    """Of the neighbor in the artist's list."""

    def where(self, kept: np.ndarray) -> "_Links":
        return _Links(*(column[kept] for column in self))

    def both_ways(self) -> "_Links":
        turned = (self.neighbor, self.artist, self.place)
        return _Links(*map(np.concatenate, zip(self, turned, strict=True)))


def find_path(table: RunTable, a: str, b: str) -> Json:
    """Of the shortest chains, the one whose links rank best. Distances are None if no chain exists."""
    start = table.row(a)
    goal = table.row(b)
    links = _read_links(table)
    layers = _layers(links, start, goal, _passable(table))
    if layers is None:
        return {"chain": [], "steps": None, "erdos": None, "shortest_paths": 0, "resistive_erdos": None}

    chain, chains = _best_chain(_steps_to(goal, links, layers), start, goal)
    steps = len(chain) - 1
    return {
        "chain": [table.label(row) for row in chain],
        "steps": steps,
        "erdos": max(steps - 1, 0),
        "shortest_paths": chains,
        "resistive_erdos": steps / chains,
    }


def _read_links(table: RunTable) -> _Links:
    config = table.record["config"]
    parts = [(np.zeros(0, np.int32),) * 3]
    for name, source in config["sources"].items():
        folder = paths.of_source(paths.EDGES, name)
        for lists in read_parts(table.store, table.record["files"], folder, ["artist", "neighbor"]):
            parts.append(linked_edges(lists, source["kind"], config["graph"]["k"]))
    return _Links(*map(np.concatenate, zip(*parts, strict=True)))


def _passable(table: RunTable) -> np.ndarray:
    """By row: who is not excluded by the editors."""
    passable = np.ones(sum(file["rows"] for file in under(table.record["files"], paths.ARTISTS)), bool)
    excluded = map(table.index.row, table.record.get("rules", {}).get("exclude", []))
    passable[[row for row in excluded if row is not None]] = False
    return passable


def _layers(links: _Links, start: int, goal: int, passable: np.ndarray) -> list[np.ndarray] | None:
    """Masks of the artists that are 0, 1, 2, ... steps from the start, up to the goal's layer."""
    layer = np.arange(len(passable)) == start
    layers = [layer]
    unseen = passable & ~layer
    while not layer[goal]:
        reached = np.zeros_like(layer)
        reached[links.neighbor[layer.take(links.artist)]] = True
        reached[links.artist[layer.take(links.neighbor)]] = True
        layer = reached & unseen
        if not layer.any():
            return None
        layers.append(layer)
        unseen &= ~layer
    return layers


def _steps_to(goal: int, links: _Links, layers: list[np.ndarray]) -> list[_Links]:
    """For each step, the links that some shortest chain takes there, each pointing toward the goal."""
    steps = []
    ahead = np.arange(len(layers[0])) == goal
    for layer in reversed(layers[:-1]):
        touching = links.where(ahead.take(links.artist) | ahead.take(links.neighbor)).both_ways()
        step = touching.where(layer[touching.artist] & ahead[touching.neighbor])
        steps.append(step)
        ahead = np.zeros_like(layer)
        ahead[step.artist] = True
    return steps[::-1]


def _best_chain(steps: list[_Links], start: int, goal: int) -> tuple[list[int], int]:
    """The chain whose places have the least sum, and the number of chains."""
    best = {start: (0, [start])}
    chains = {start: 1}
    for step in steps:
        # Two lists, or two sources, may hold one link. Sorted so, its best place comes last.
        entries = sorted(zip(*(column.tolist() for column in step), strict=True), key=lambda each: (each[0], -each[2]))
        for (near, far), place in {(near, far): place for near, far, place in entries}.items():
            cost, chain = best[near]
            if far not in best or cost + place < best[far][0]:
                best[far] = (cost + place, [*chain, far])
            chains[far] = chains.get(far, 0) + chains[near]
    return best[goal][1], chains[goal]
