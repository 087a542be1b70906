"""The model file: arrays, tables and metadata in one safetensors file, with a checksum.

Tables are stored as Parquet and metadata as JSON, so reading a file executes no code.
"""

import io
import json
import mmap
import os
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evenhand.utils.errors import EvenhandError
from evenhand.utils.files import PathLike, parse_path, write_atomically
from evenhand.utils.outputs import OutputKind, read_prefix

FORMAT_NAME = "evenhand-model"
# Version 2 added the threshold of dislike and the enjoyment model, and version 3 stored groups.
FORMAT_VERSION = 3

_ARRAY_PREFIX, _TABLE_PREFIX, _METADATA_KEY = "array/", "table/", "facts"
_HEADER_OFFSET = 8
_MAX_HEADER_BYTES = 1 << 24
# The writer puts the metadata first, so even a truncated file has the signature.
_SIGNATURE = f'{{"__metadata__":{{"{FORMAT_NAME}"'.encode()
_DTYPES = {"BOOL": "?"} | {
    f"{kind.upper()}{8 * size}": f"<{kind}{size}" for kind in "fiu" for size in (1, 2, 4, 8)
}


@dataclass(frozen=True)
class ModelFile:
    """The contents of a model file. The arrays are read-only."""

    arrays: dict[str, NDArray[Any]]
    tables: dict[str, pl.DataFrame]
    metadata: dict[str, Any]


def write_model_file(
    path: PathLike,
    arrays: Mapping[str, NDArray[Any]],
    tables: Mapping[str, pl.DataFrame],
    metadata: dict[str, Any],
) -> None:
    """Write the file atomically. The same contents give the same bytes."""
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    # safetensors writes an array's buffer without regard to its strides.
    tensors = {
        _ARRAY_PREFIX + name: np.asarray(array, array.dtype.newbyteorder("<"), order="C")
        for name, array in arrays.items()
    }
    for name, table in tables.items():
        parquet = io.BytesIO()
        table.write_parquet(parquet)
        tensors[_TABLE_PREFIX + name] = np.frombuffer(parquet.getvalue(), np.uint8)
    tensors[_METADATA_KEY] = np.frombuffer(json.dumps(metadata).encode(), np.uint8)
    format_info = json.dumps(
        {"version": FORMAT_VERSION, "crc32": _compute_checksum(tensors, FORMAT_VERSION)}
    )
    with write_atomically(path) as temporary_path:
        try:
            save_file(tensors, temporary_path, metadata={FORMAT_NAME: format_info})
        except SafetensorError as error:
            raise OSError(str(error)) from error


def read_model_file(path: PathLike, *, memory_map: bool = False) -> ModelFile:
    """Read and check a file that `write_model_file` wrote.

    `memory_map` shares memory between processes. Use it only for a private copy: overwriting a
    mapped file changes the arrays, or crashes the process.
    """
    contents = _read_contents(parse_path(path), memory_map)
    try:
        tensors = _parse_tensors(contents, path)
        tables = {
            name: pl.read_parquet(parquet.tobytes())
            for name, parquet in _select_by_prefix(tensors, _TABLE_PREFIX).items()
        }
        metadata = json.loads(tensors[_METADATA_KEY].tobytes())
        return ModelFile(_select_by_prefix(tensors, _ARRAY_PREFIX), tables, metadata)
    except EvenhandError:
        raise
    except (
        ValueError,
        LookupError,
        TypeError,
        OverflowError,
        RecursionError,
        pl.exceptions.PolarsError,
    ) as error:
        raise EvenhandError(
            f"The model file {path} is truncated or damaged. Copy it again, or fit the model again."
        ) from error


def is_model_file(start: bytes) -> bool:
    """Return whether `start` begins with the model file signature."""
    return start.startswith(_SIGNATURE, _HEADER_OFFSET)


MODEL_OUTPUT = OutputKind("an evenhand model file", lambda path: is_model_file(read_prefix(path)))


def _read_contents(path: Path, memory_map: bool) -> memoryview:
    remedy = "Name a file that `evenhand fit` or a recommender's `save` wrote."
    try:
        # Opening a pipe would block until it has a writer.
        if path.stat().st_size and path.is_file():
            with path.open("rb") as file:
                if is_model_file(file.read(_HEADER_OFFSET + len(_SIGNATURE))):
                    if memory_map:
                        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
                    # numpy allocates huge pages, which fill faster than those of `bytes`.
                    buffer = np.empty(os.fstat(file.fileno()).st_size, np.uint8).data
                    file.seek(0)
                    return buffer[: file.readinto(buffer)].toreadonly()
    except OSError as error:
        raise EvenhandError(
            f"Cannot read the model file {path}: {error.strerror or error}. {remedy}"
        ) from error
    raise EvenhandError(f"{path} is not an evenhand model file. {remedy}")


def _parse_tensors(contents: memoryview, path: PathLike) -> dict[str, NDArray[Any]]:
    """Return views of the file's tensors. safetensors' own loader would copy them."""
    header_length = int.from_bytes(contents[:_HEADER_OFFSET], "little")
    if header_length > _MAX_HEADER_BYTES:
        raise ValueError("the header is too long")
    data_offset = _HEADER_OFFSET + header_length
    header = json.loads(contents[_HEADER_OFFSET:data_offset].tobytes())
    format_info = json.loads(header.pop("__metadata__")[FORMAT_NAME])
    if format_info["version"] > FORMAT_VERSION:
        raise EvenhandError(
            f"The model file {path} has format version {format_info['version']}, and this evenhand "
            f"reads version {FORMAT_VERSION}. Upgrade to a newer evenhand, or fit the model again."
        )
    tensors = {}
    for name, entry in header.items():
        start, stop = entry["data_offsets"]
        stored = np.frombuffer(contents, np.uint8, stop - start, data_offset + start)
        tensors[name] = stored.view(_DTYPES[entry["dtype"]]).reshape(entry["shape"])
    size = data_offset + sum(tensor.nbytes for tensor in tensors.values())
    actual = len(contents), _compute_checksum(tensors, format_info["version"])
    if format_info["version"] < 1 or actual != (size, format_info["crc32"]):
        raise ValueError("the version, size or checksum does not match")
    return tensors


def _compute_checksum(tensors: Mapping[str, NDArray[Any]], version: int) -> int:
    """Return the CRC-32 of each tensor's name, dtype, shape and bytes."""
    checksum = version if version >= 3 else 0  # Earlier checksums do not cover the version.
    for name, tensor in sorted(tensors.items()):
        label = json.dumps([name, tensor.dtype.str, tensor.shape]).encode()
        checksum = zlib.crc32(tensor.reshape(-1).data, zlib.crc32(label, checksum))
    return checksum


def _select_by_prefix(tensors: Mapping[str, NDArray[Any]], prefix: str) -> dict[str, NDArray[Any]]:
    return {name.removeprefix(prefix): tensors[name] for name in tensors if name.startswith(prefix)}
