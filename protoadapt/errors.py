"""The one error that is the user's to fix."""


class InputError(ValueError):
    """Bad input. The fronts print its message as it is, with no traceback."""
