"""Whether the optional dependencies of a command are installed."""

from importlib.util import find_spec

from gatsy.errors import GatsyError

_EXTRAS = {"spark": ("pyspark", "numba", "pandas"), "train": ("torch", "numba", "safetensors", "sklearn")}


def require(*extras: str) -> None:
    if missing := [extra for extra in extras if not all(map(find_spec, _EXTRAS[extra]))]:
        raise GatsyError(
            f'this needs more than the base install: run pip install ".[{",".join(missing)}]" in gatsy\'s folder.'
        )
