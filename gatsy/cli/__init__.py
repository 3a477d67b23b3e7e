"""The command line. Commands import what they need when they run, so that the light ones start quickly."""

import importlib
import io
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

import gatsy
from gatsy.cli.parser import build_parser
from gatsy.errors import GatsyError


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A scheduler's locale may have no letter for an artist's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = build_parser()
    args, rest = parser.parse_known_args(argv)
    if args.version:
        print(f"gatsy {gatsy.version()}")
        return 0
    if args.command is None:
        parser.print_help(sys.stderr)
        return 2
    _take_overrides(parser, args, rest)

    try:
        if hasattr(args, "store"):
            _find_store(parser, args)
        module = importlib.import_module(f"gatsy.cli.{args.module}")
        getattr(module, args.command.replace("-", "_"))(args)
        sys.stdout.flush()
    except GatsyError as error:
        print("error: " + str(error).replace("\n", "\n       "), file=sys.stderr)
        return error.exit_status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _take_overrides(parser: ArgumentParser, args: Namespace, rest: list[str]) -> None:
    """argparse takes no more positional arguments after an option, so later overrides are in `rest`."""
    if rest and (not hasattr(args, "overrides") or any(word.startswith("-") for word in rest)):
        hint = "" if rest[0].startswith("-") else ". Put a name with spaces in quotes."
        parser.error(f"unrecognized arguments: {' '.join(rest)}{hint}")
    args.overrides = [*getattr(args, "overrides", []), *rest]


def _find_store(parser: ArgumentParser, args: Namespace) -> None:
    """STORE may be a config that names one. `store_config` is then that config."""
    args.store_config = None
    if os.path.isfile(args.store):
        from gatsy.config import load_config

        args.store_config = load_config(args.store, args.overrides)
        args.store = args.store_config.store
    elif args.overrides:
        parser.error("overrides go with a config file, not with a store")
