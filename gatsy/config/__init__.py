"""The typed config, and how it is read from YAML."""

from gatsy.config.load import load_config
from gatsy.config.schema import Config

__all__ = ["Config", "load_config"]
