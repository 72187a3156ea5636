"""The one exception that a user is meant to read."""


class UserError(Exception):
    """A problem that the user can fix. The command line prints its message without a traceback."""
