"""Adding a rule to `rules.yaml`, and taking one back."""

from contextlib import suppress
from typing import Any

import yaml

from gatsy.errors import InputError
from gatsy.release.rule_text import with_item, without_item
from gatsy.release.rules import Kind, Rules, live_artists, parse_rules
from gatsy.store import paths
from gatsy.store.base import Store


def edit_rules(store: Store, kind: Kind, artists: list[str], remove: bool = False) -> Rules:
    """Add or remove one rule. Editors who work at once lose none of each other's rules or comments."""
    if len(set(artists)) != len(artists) or len(artists) != (1 if kind == "exclude" else 2):
        raise InputError(f"`{kind}` takes {'one artist' if kind == 'exclude' else 'two different artists'}.")
    spellings: list[Any] = [artists[0]] if kind == "exclude" else [artists, artists[::-1]]
    known = live_artists(store)

    while True:
        data = store.read(paths.RULES)
        rules = parse_rules(store, data or b"")
        written = getattr(rules, kind)
        meant = written if known is None else getattr(rules.by_id(known), kind)
        places = [at for at in range(len(written)) if written[at] in spellings or meant[at] in spellings]
        if remove and not places:
            raise InputError(f"there is no rule to {kind} {' and '.join(artists)}.")
        if places and not remove:
            return rules

        items = [rule for at, rule in enumerate(written) if at not in places] if remove else [*written, spellings[0]]
        wanted = rules.model_copy(update={kind: items})
        if store.swap(paths.RULES, data, _rewritten(store, data or b"", kind, places, wanted)):
            return wanted


def _rewritten(store: Store, data: bytes, kind: Kind, removed: list[int], wanted: Rules) -> bytes:
    """The file without the `removed` items or, if there are none, with the last item of `wanted`."""
    with suppress(InputError, UnicodeError, yaml.YAMLError):
        text = data.decode("utf-8-sig")
        for place in reversed(removed):
            text = without_item(text, kind, place)
        if not removed:
            text = with_item(text, kind, getattr(wanted, kind)[-1])
        if parse_rules(store, text) == wanted:
            return text.encode()
    # JSON, say. Without comments, nothing is lost by writing it anew.
    if b"#" not in data:
        return yaml.safe_dump(wanted.model_dump(), allow_unicode=True, sort_keys=False).encode()
    raise InputError(f"{store.address(paths.RULES)} cannot be changed without losing its comments. Edit it by hand.")
