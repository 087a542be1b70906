import numpy as np
import polars as pl
import psutil
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal
from polars.testing import assert_frame_equal

from evenhand.data import model_file
from evenhand.data.model_file import read_model_file, write_model_file
from evenhand.utils.errors import EvenhandError

ARRAYS = {
    "odd bytes": np.arange(3, dtype=np.uint8),
    "flags": np.array([True, False, True]),
    "strided": np.arange(24, dtype=np.float32).reshape(4, 6)[::-2, 1::2],
    "transposed": np.arange(6, dtype=np.int32).reshape(2, 3).T,
    "big-endian": np.array([1, 2**40], dtype=">i8"),
    "single": np.array(2.5),
    "empty": np.zeros((0, 4), dtype=np.float16),
    "facts": np.array([np.nan, np.inf]),
}
TABLES = {
    "items": pl.DataFrame({"id": ["007", "7", "é\n"], "genres": [["a"], [], None]}),
    "nobody": pl.DataFrame(schema={"id": pl.String}),
}
METADATA = {"model": "als:factors=2", "scale": {"liked": 0.1, "kind": "étoiles"}, "none": None}


@pytest.fixture
def path(tmp_path):
    write_model_file(tmp_path / "films.evenhand", ARRAYS, TABLES, METADATA)
    return tmp_path / "films.evenhand"


def test_round_trip_preserves_contents(path):
    stored = read_model_file(path)
    assert stored.metadata == METADATA
    assert (stored.arrays.keys(), stored.tables.keys()) == (ARRAYS.keys(), TABLES.keys())
    for name, table in TABLES.items():
        assert_frame_equal(stored.tables[name], table)
    for name, array in ARRAYS.items():
        expected = array.astype(array.dtype.newbyteorder("<"))
        assert_array_equal(stored.arrays[name], expected, strict=True)


@pytest.mark.parametrize("memory_map", [False, True])
def test_arrays_are_aligned_read_only_views(path, memory_map):
    for array in read_model_file(path, memory_map=memory_map).arrays.values():
        assert array.flags.aligned
        assert array.flags.c_contiguous
        assert not array.flags.writeable
        assert not array.flags.owndata


def test_file_is_safetensors_and_deterministic(path):
    assert_array_equal(safetensors.numpy.load_file(path)["array/strided"], ARRAYS["strided"])
    write_model_file(path.with_name("again"), ARRAYS, TABLES, METADATA)
    assert path.with_name("again").read_bytes() == path.read_bytes()


def test_atomic_overwrite_leaves_loaded_arrays_unchanged(path):
    old = read_model_file(path)
    write_model_file(path, {"strided": old.arrays["strided"] + 1}, {}, {})
    assert_array_equal(old.arrays["strided"], ARRAYS["strided"])
    assert_array_equal(read_model_file(path).arrays["strided"], ARRAYS["strided"] + 1)


@pytest.mark.parametrize("size", [0, 100_000])
def test_in_place_overwrite_leaves_loaded_arrays_unchanged(path, size):
    stored, process = read_model_file(path), psutil.Process()
    assert str(path) not in [
        entry.path for entry in (*process.open_files(), *process.memory_maps())
    ]
    path.write_bytes(bytes(size))
    for name, array in ARRAYS.items():
        assert_array_equal(stored.arrays[name], array)


def test_failed_write_keeps_old_file(path, monkeypatch):
    def raise_disk_full(tensors, temporary_path, metadata):
        temporary_path.write_bytes(b"half")
        raise safetensors.SafetensorError("No space left on device")

    monkeypatch.setattr(safetensors.numpy, "save_file", raise_disk_full)
    with pytest.raises(EvenhandError, match="Cannot write .*No space left"):
        write_model_file(path, {}, {}, {})
    assert read_model_file(path).metadata == METADATA
    assert list(path.parent.iterdir()) == [path]


def test_missing_file_is_named(tmp_path):
    with pytest.raises(EvenhandError, match="Cannot read the model file .*absent: No such file"):
        read_model_file(tmp_path / "absent")


@pytest.mark.parametrize(
    "contents", [b"", b"user,item\n1,2\n" * 9, safetensors.numpy.save({"weights": np.ones(9)})]
)
def test_non_model_file_is_rejected(path, contents):
    path.write_bytes(contents)
    for invalid_path in (path, path.parent):
        with pytest.raises(EvenhandError, match="is not an evenhand model file"):
            read_model_file(invalid_path)


def test_newer_version_asks_for_upgrade(path, monkeypatch):
    with monkeypatch.context() as future:
        future.setattr(model_file, "FORMAT_VERSION", 99)
        write_model_file(path, ARRAYS, TABLES, METADATA)
    with pytest.raises(EvenhandError, match="format version 99.*Upgrade"):
        read_model_file(path)


def test_wrong_length_is_rejected(path):
    original = path.read_bytes()
    for contents in [
        original + b"\0",
        *(original[:-byte_count] for byte_count in range(1, len(original) - 41, 13)),
    ]:
        path.write_bytes(contents)
        with pytest.raises(EvenhandError, match="truncated or damaged"):
            read_model_file(path)


def test_flipped_bit_is_detected(path):
    write_model_file(path, {"x": ARRAYS["strided"]}, {"nobody": TABLES["nobody"]}, METADATA)
    original = path.read_bytes()
    for offset in range(len(original)):
        damaged = bytearray(original)
        damaged[offset] ^= 1 << offset % 8
        path.write_bytes(damaged)
        with pytest.raises(EvenhandError):
            read_model_file(path)


def test_path_expands_home_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_model_file("~/films.evenhand", {}, {}, {"a": 1})
    assert (tmp_path / "films.evenhand").exists()
    assert read_model_file("~/films.evenhand").metadata == {"a": 1}
    with pytest.raises(EvenhandError, match="is not a path"):
        read_model_file(None)
