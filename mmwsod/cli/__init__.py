"""The ``mmwsod`` command: argument parsing and printing. Commands import what they need when they run."""

import sys
import traceback
from collections.abc import Sequence

import mmwsod
from mmwsod.cli.parser import build_parser
from mmwsod.compat import BrokenStackError, check_stack
from mmwsod.errors import UserError


def _is_about_a_setting(error: Exception) -> bool:
    """Whether mmengine refused a part's type, or the part its keywords, as it was built from a config."""
    innermost = traceback.extract_tb(error.__traceback__)[-1]
    building = innermost.name in ("build_from_cfg", "__init__") and "unexpected keyword" in str(error)
    return bool(str(error)) and (building or innermost.name == "build_from_cfg")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = vars(build_parser().parse_args(argv))
    command = arguments.pop("command")
    try:
        if arguments.pop("needs_stack", True):
            check_stack()
        if "device" in arguments:
            mmwsod.set_device(arguments.pop("device"))
        command(**arguments)
    except BrokenPipeError:  # As with `| head`.
        return 1
    except (UserError, BrokenStackError, OSError) as error:
        # A data loader's worker puts its traceback before the message.
        message = str(error).rpartition(f"{UserError.__module__}.{UserError.__name__}: ")[2].strip()
        print(f"mmwsod: error: {message}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("mmwsod: interrupted. Finished work is kept.", file=sys.stderr)
        return 130
    except (AssertionError, KeyError, TypeError, ValueError) as error:
        if not _is_about_a_setting(error):
            raise
        print(f"mmwsod: error: the config has a wrong setting: {str(error).splitlines()[0]}", file=sys.stderr)
        return 1
    return 0
