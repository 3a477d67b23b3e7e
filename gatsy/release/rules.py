"""Editors' rules, kept in the store as `rules.yaml`."""

from typing import Annotated, Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import AfterValidator, Field, ValidationError, field_validator

from gatsy.config.fields import Section
from gatsy.config.load import parse_yaml
from gatsy.config.messages import explain
from gatsy.errors import InputError, suggest
from gatsy.names import name_key
from gatsy.store import paths
from gatsy.store.base import Json, Store, checksum
from gatsy.store.names import spellings_of
from gatsy.store.pointer import read_manifest, read_pointer
from gatsy.store.tables import read_table

Kind = Literal["exclude", "ban", "pin"]
# A suggestion for a mistyped name is slow to find, so only the first few get one, from among the best known.
_HINTS = 10
_SUGGESTED = 20_000


def _two_artists(pair: list[str]) -> list[str]:
    if len(pair) != 2 or pair[0] == pair[1]:
        raise ValueError("a pair is two different ids")
    return pair


Pair = Annotated[list[str], AfterValidator(_two_artists)]


class Rules(Section):
    """Artists are given by id, or by a name that only one of them has. An exclusion outranks a ban, and a ban a pin."""

    exclude: list[str] = Field(default=[])
    """Artists that have no list and are in none."""
    ban: list[Pair] = Field(default=[])
    """Pairs that are never in each other's lists."""
    pin: list[Pair] = Field(default=[])
    """Pairs that lead each other's lists, in this order."""

    @field_validator("*", mode="before")
    @classmethod
    def _may_be_empty(cls, value: Any) -> Any:
        return [] if value is None else value

    @classmethod
    def applied_in(cls, manifest: Json) -> "Rules":
        return cls(**{kind: manifest.get("rules", {}).get(kind) for kind in cls.model_fields})

    @property
    def digest(self) -> str | None:
        """None if there are no rules."""
        return checksum(self.model_dump_json().encode())[:12] if self.artists else None

    @property
    def artists(self) -> set[str]:
        return {*self.exclude, *(artist for pair in self.ban + self.pin for artist in pair)}

    def by_id(self, artists: pa.Table) -> "Rules":
        """The rules with each name replaced by its artist's id. `artists` has the columns id and name."""
        # Numbers are left out: the id 311, ruled on in advance, is not the band 311.
        names = {text for text in unknown_ids(self.artists, artists) if not name_key(text).isdigit()}
        found = {name: ids[0] for name, ids in owners_of(names, artists).items() if len(ids) == 1}

        def pairs(written: list[Pair]) -> list[Pair]:
            replaced = [[found.get(text, text) for text in pair] for pair in written]
            return [own if own[0] != own[1] else pair for own, pair in zip(replaced, written, strict=True)]

        return Rules(exclude=[found.get(text, text) for text in self.exclude], ban=pairs(self.ban), pin=pairs(self.pin))


def unknown_ids(texts: set[str], artists: pa.Table) -> set[str]:
    """Those of the texts that are not in the column id."""
    known = artists["id"].filter(pc.is_in(artists["id"], pa.array(texts, pa.string())))
    return texts - set(known.to_pylist())


def owners_of(names: set[str], artists: pa.Table) -> dict[str, list[str]]:
    """For each name, the sorted ids of the artists that have it in any spelling."""
    if not names:
        return {}
    rows: dict[str, list[int]] = {name_key(name): [] for name in names}
    for row, key in enumerate(map(name_key, artists["name"].to_pylist())):
        if key in rows:
            rows[key].append(row)
    return {name: sorted({artists["id"][row].as_py() for row in rows[name_key(name)]}) for name in sorted(names)}


def unknown_artists(store: Store, manifest: Json, rules: Rules) -> list[str]:
    """A sentence for each artist of the rules that the run lacks. That is no error: a rule may be made in advance."""
    if not rules.artists:
        return []
    spellings = spellings_of(store, manifest)
    unknown = unknown_ids(rules.by_id(spellings).artists, spellings)
    if not unknown:
        return []

    owners = owners_of(unknown, spellings)
    artists = read_table(store, manifest["files"], paths.ARTISTS, ["name", "popularity"])
    best_known = artists.sort_by([("popularity", "descending")])["name"][:_SUGGESTED].to_pylist()
    sentences: list[str] = []
    for text in sorted(unknown):
        if len(owners[text]) > 1:
            problem = "which is the name of several artists. Give one id."
        else:
            hint = suggest(text, best_known) if len(sentences) < _HINTS else ""
            problem = f"but run {manifest['base_run_id']} has no such artist.{hint}"
        sentences.append(f'{paths.RULES} names "{text}", {problem}')
    return sentences


def read_rules(store: Store) -> Rules:
    return parse_rules(store, store.read(paths.RULES) or b"")


def excluded_artists(store: Store, ids: list[str], names: list[str]) -> set[str]:
    """Whom nothing may recommend: by the rules as they are, and as the live tables have them."""
    artists = pa.table({"id": pa.array(ids, pa.string()), "name": pa.array(names, pa.string())})
    pointer = read_pointer(store)[0]
    applied = Rules.applied_in(read_manifest(store, pointer["run_id"]) if pointer else {})
    return {*read_rules(store).by_id(artists).exclude, *applied.exclude}


def live_artists(store: Store) -> pa.Table | None:
    """The ids of the live run, with each of their spellings."""
    pointer = read_pointer(store)[0]
    if pointer is None:
        return None
    return spellings_of(store, read_manifest(store, pointer["base_run_id"]))


def parse_rules(store: Store, text: bytes | str) -> Rules:
    try:
        return Rules.model_validate(parse_yaml(text, store.address(paths.RULES)) or {})
    except ValidationError as error:
        raise InputError(f"{store.address(paths.RULES)}: {explain(error, Rules)}") from None
