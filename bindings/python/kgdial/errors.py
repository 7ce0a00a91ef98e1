"""What calls raise. A file that cannot be read or written raises `OSError`."""

from collections.abc import Sequence


class Error(Exception):
    """The base of the package's own exceptions."""


class InvalidError(Error, ValueError):
    """An argument or setting cannot be used."""


class FormatError(Error, ValueError):
    """A file's content is wrong or damaged."""


class DeviceError(Error, RuntimeError):
    """A device is absent, has failed or is out of memory."""


class UnknownNameError(Error, LookupError):
    """The graph lacks an entity, attribute or value. `nearest` has the names most like it."""

    def __init__(self, message: str, nearest: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.nearest = list(nearest)
