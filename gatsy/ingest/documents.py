"""What a `documents` source must know before its text is read."""

from importlib.util import find_spec
from typing import Any

from gatsy.config.sources import BaseSource
from gatsy.config.texts import Documents, Tags
from gatsy.errors import GatsyError
from gatsy.ingest.identity import Identity
from gatsy.ingest.run_inputs import RunInputs
from gatsy.names import name_key


def analyzer(inputs: RunInputs, place: str, source: BaseSource, known: Identity | None = None) -> Any:
    """None for sources without text."""
    if not (isinstance(source, Documents) or (isinstance(source, Tags) and source.words)):
        return None
    if not all(map(find_spec, ("regex", "Stemmer", "selectolax", "ahocorasick"))):
        raise GatsyError(f'{place} needs more: run pip install ".[text]" in gatsy\'s folder.')
    if not isinstance(source, Documents):
        return None
    from gatsy.ingest.text.analysis import Analyzer
    from gatsy.ingest.text.phrases import Phrases

    dictionary = None
    if source.dictionary:
        table, *_ = inputs.small(f"{place}.dictionary", ["term"])
        dictionary = Phrases.of((term, "") for term in table["term"].to_pylist())
    if known is None:
        return Analyzer(source, dictionary)
    artists = list(zip(known.names.to_pylist(), known.ids.to_pylist(), strict=True))
    # An id that is all digits is no name, and would be found in every year and price.
    names = Phrases.of((name, artist) for name, artist in artists if not (name == artist and name.isdigit()))
    id_of_name = {name_key(name): artist for name, artist in artists} if source.by_name else {}
    return Analyzer(source, dictionary, names, id_of_name)
