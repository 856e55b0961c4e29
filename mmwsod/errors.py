"""The one exception that means "the user can fix this"."""

from collections.abc import Collection, Iterable


class UserError(ValueError):
    """Bad input or a bad setting. The message names the file, row or config key.

    The command line prints it as one line, with no traceback.
    """


def refuse_unknown_keys(where: str, given: Iterable[str] | None, known: Collection[str]) -> None:
    """A misspelt setting must not be silently ignored. ``where`` is the config key that holds them."""
    if unknown := [key for key in given or () if key not in known]:
        raise UserError(f"{where}.{unknown[0]} is unknown. Known: {', '.join(known)}.")
