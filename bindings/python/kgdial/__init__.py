"""Knowledge-graph reasoning for dialog: the DialKG Walker and the Inference Knowledge Graph.

Threads may share a model, and every call releases the GIL. Notes about skipped input go to the
`kgdial` logger. `kgdial.kernels` has the kernel families on NumPy arrays.
"""

from . import _native
from .errors import DeviceError, Error, FormatError, InvalidError, UnknownNameError
from .ikg import Ikg
from .ikg_types import Belief, Constraint, Decay, Ranked, Ranking, State, Turn
from .walker import Walker
from .walker_types import Answer, Attention, Epoch, Linked, Query, Reply

__version__: str = _native.VERSION

__all__ = [
    "Answer",
    "Attention",
    "Belief",
    "Constraint",
    "Decay",
    "DeviceError",
    "Epoch",
    "Error",
    "FormatError",
    "Ikg",
    "InvalidError",
    "Linked",
    "Query",
    "Ranked",
    "Ranking",
    "Reply",
    "State",
    "Turn",
    "UnknownNameError",
    "Walker",
]
