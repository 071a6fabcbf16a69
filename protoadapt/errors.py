"""The one error that is the user's to fix."""

import re

URL_CREDENTIALS = re.compile(r"(?<=://)([^/\s]+|[^/\s:]*:\S*)@")


class InputError(ValueError):
    """Bad input. The fronts print its message as it is, so a URL in it loses its user and password."""

    def __init__(self, message: str) -> None:
        super().__init__(URL_CREDENTIALS.sub("", message))
