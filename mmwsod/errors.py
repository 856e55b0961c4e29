"""The one exception that means "the user can fix this"."""


class UserError(ValueError):
    """Bad input or a bad setting. The message names the file, row or config key.

    The command line prints it as one line, with no traceback.
    """
