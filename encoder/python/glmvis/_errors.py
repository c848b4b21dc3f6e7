"""An exception for each kind of error in glmvis.h."""


class Error(Exception):
    """The base of all that glmvis raises."""


class InputError(Error, ValueError):
    """An image, a clip or a stored result cannot be read, or is past a limit."""


class InputTypeError(InputError, TypeError):
    """The input is of no type that glmvis takes."""


class RequestError(Error, ValueError):
    """An option is wrong, or the encoder is closed or belongs to another process."""


class WeightsError(Error):
    """The weights are missing or damaged, or have changed."""


class DeviceError(Error, RuntimeError):
    """The device is missing or has failed."""


class OutOfMemoryError(Error, MemoryError):
    """On the host or on the card."""


class CancelledError(Error):
    """The encoder was closed before the request ended."""


def of_kind(kind: int, message: str) -> Error:
    """The exception for a glmvis_error."""
    return (InputError, RequestError, WeightsError, DeviceError, OutOfMemoryError, CancelledError)[kind - 1](message)
