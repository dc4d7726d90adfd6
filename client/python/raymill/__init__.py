"""Client of the raymill geometry service: numpy arrays or paths in, arrays out.

>>> client = raymill.Client()
>>> chest = client.put_volume("chest", "ct.nii.gz")
>>> image = chest.drr(width=512, height=512, views=[{"carm": {"primary": 30}}])["image"]

Keyword arguments are the HTTP parameters of the same names. `idempotency_key`, `if_match` and
`if_none_match` are sent as headers, and `device="cuda"` leaves a result's arrays on the GPU.
"""

from raymill.client import Client
from raymill.dlpack import CudaArray
from raymill.errors import (
    Busy,
    Conflict,
    Damaged,
    Error,
    InvalidRequest,
    NoCuda,
    NotFound,
    OutcomeUnknown,
    PreconditionFailed,
    RaymillWarning,
    ServerError,
    Timeout,
    Unauthorized,
    Unreachable,
)
from raymill.job import Job
from raymill.message import Input
from raymill.operations import Drive, Heightmap, Rig, Scene, Volume
from raymill.result import Result
from raymill.server import PrivateServer, serve

__version__ = "0.2.0"

__all__ = [
    "Busy",
    "Client",
    "Conflict",
    "CudaArray",
    "Damaged",
    "Error",
    "Drive",
    "Heightmap",
    "Input",
    "InvalidRequest",
    "Job",
    "NoCuda",
    "NotFound",
    "OutcomeUnknown",
    "PreconditionFailed",
    "PrivateServer",
    "RaymillWarning",
    "Result",
    "Rig",
    "Scene",
    "ServerError",
    "Timeout",
    "Unauthorized",
    "Unreachable",
    "Volume",
    "serve",
]
