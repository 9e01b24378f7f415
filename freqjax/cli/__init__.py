"""The commands. Each imports JAX only once its arguments are read."""

import argparse
import importlib
import sys
import traceback
from collections.abc import Sequence

from freqjax.cli import process
from freqjax.errors import InputError, Stopped

_COMMANDS = ("train", "eval", "predict", "compare", "inspect", "analyze", "export", "import_")
_OVERRIDE = "--config."


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs `freqjax COMMAND ...` and returns its exit status."""
    parser = argparse.ArgumentParser(prog="freqjax", allow_abbrev=False)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in _COMMANDS:
        module = importlib.import_module(f"freqjax.cli.{name}")
        command = commands.add_parser(
            name.rstrip("_"), help=module.__doc__, description=module.__doc__, allow_abbrev=False
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    process.set_up()
    try:
        rest, overrides = _take_overrides(sys.argv[1:] if arguments is None else arguments)
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    options = parser.parse_args(rest)
    if getattr(options, "data", None):  # In every command, --data is short for this key.
        overrides["data.path"] = options.data
    status = 1
    try:
        options.run(options, overrides)
        return 0
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
    except Stopped as stop:
        return 128 + stop.number
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        status = 130
    except Exception:
        traceback.print_exc()
    process.leave_cluster(status)
    return status


def _take_overrides(arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Separates `--config.KEY=VALUE`, `--config.KEY VALUE` and a bare `--config.FLAG`."""
    queue, rest, overrides = list(arguments), [], {}
    while queue:
        argument = queue.pop(0)
        if not argument.startswith(_OVERRIDE):
            rest.append(argument)
            continue
        key, equals, value = argument.removeprefix(_OVERRIDE).partition("=")
        overrides[key] = value if equals else _take_value(key, queue)
    return rest, overrides


def _take_value(key: str, queue: list[str]) -> str:
    """A flag takes the next word only if that is true or false. Any other key needs it."""
    from freqjax.config.reading import is_flag

    if is_flag(key):
        return queue.pop(0) if queue and queue[0].lower() in ("true", "false") else "True"
    if not queue or queue[0].startswith("--"):
        raise InputError(f"{_OVERRIDE}{key} needs a value, as in {_OVERRIDE}{key}=VALUE.")
    return queue.pop(0)
