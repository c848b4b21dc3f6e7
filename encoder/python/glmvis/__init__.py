"""The vision tower of GLM-5.3-Flash, from an image or a clip to its embedding.

with glmvis.Encoder() as encoder:
    rows = encoder.encode("photo.jpg").embedding
"""

from glmvis import _core
from glmvis._encoder import Encoder, Info, Options
from glmvis._errors import (
    CancelledError,
    DeviceError,
    Error,
    InputError,
    OutOfMemoryError,
    RequestError,
    WeightsError,
)
from glmvis._inputs import Input
from glmvis._result import Page, Result, Tensor
from glmvis._stored import Results

__version__ = _core.version
__all__ = [
    "CancelledError",
    "DeviceError",
    "Encoder",
    "Error",
    "Info",
    "Input",
    "InputError",
    "Options",
    "OutOfMemoryError",
    "Page",
    "RequestError",
    "Result",
    "Results",
    "Tensor",
    "WeightsError",
]
