"""Content hashes that invalidate checkpoints when their inputs or the code change."""

import functools
import hashlib
from importlib import resources
from importlib.metadata import version
from importlib.resources.abc import Traversable
from typing import Any

import numpy as np
from numpy.typing import NDArray


def compute_fingerprint(metadata: object, *arrays: NDArray[Any]) -> str:
    """Hash `repr(metadata)` and the dtypes, shapes and contents of `arrays`."""
    layouts = [(array.dtype.str, array.shape) for array in arrays]
    digest = hashlib.sha256(repr((metadata, layouts)).encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:32]


def _hash_sources(path: Traversable) -> list[bytes]:
    if path.is_dir():
        return [digest for child in path.iterdir() for digest in _hash_sources(child)]
    return [hashlib.sha256(path.read_bytes()).digest()] if path.name.endswith(".py") else []


@functools.cache
def compute_code_version() -> str:
    """Hash the package's source, in a directory or a zip, and its numerical libraries' versions."""
    sources = sorted(_hash_sources(resources.files("evenhand")))
    return compute_fingerprint([*sources, *map(version, ("numpy", "numba", "scipy"))])
