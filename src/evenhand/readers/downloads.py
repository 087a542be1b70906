"""Download the public MovieLens data sets to the cache directory, and resolve them by name."""

import os
import shutil
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from evenhand.utils.errors import EvenhandError, format_suggestion, format_value
from evenhand.utils.files import PathLike, parse_path, write_atomically
from evenhand.utils.outputs import create_directory
from evenhand.utils.temporary import create_temporary_directory

type _ProgressCallback = Callable[[float], None]

DEFAULT_BASE_URL = "https://files.grouplens.org/datasets/movielens"


@dataclass(frozen=True)
class DataSetSpec:
    """An archive's checksum, and the files to extract from it."""

    checksum: str
    ratings_filename: str
    catalog_filename: str
    extra_filenames: tuple[str, ...]


DATA_SETS = {
    "ml-100k": DataSetSpec("md5:0e33842e24a9c977be4e0107933c0723", "u.data", "u.item", ("README",)),
    "ml-1m": DataSetSpec(
        "md5:c4d9eecfca2ab87c1945afe126590906", "ratings.dat", "movies.dat", ("README",)
    ),
    "ml-32m": DataSetSpec(
        "md5:d472be332d4daa821edc399621853b57",
        "ratings.csv",
        "movies.csv",
        ("links.csv", "README.txt"),
    ),
    "ml-latest-small": DataSetSpec(
        "sha256:696d65a3dfceac7c45750ad32df2c259311949efec81f0f144fdfb91ebc9e436",
        "ratings.csv",
        "movies.csv",
        ("links.csv", "README.txt"),
    ),
}


def get_cache_directory() -> Path:
    """Return `EVENHAND_CACHE` if it is set, or else the user's cache directory."""
    return Path(os.environ.get("EVENHAND_CACHE") or user_cache_path("evenhand")).expanduser()


class _ProgressAdapter:
    """The part of tqdm's interface that pooch reports to."""

    def __init__(self, progress: _ProgressCallback) -> None:
        self.total = self._byte_count = 0
        self._progress = progress

    def update(self, count: int) -> None:
        self._byte_count += count
        self._progress(min(1, self._byte_count / self.total) if self.total else 0)

    def reset(self) -> None:
        self._byte_count = 0

    def close(self) -> None:
        self._progress(1)


def _fetch_archive(name: str, url: str, directory: Path, progress: _ProgressCallback) -> Path:
    import pooch

    pooch.get_logger().setLevel("ERROR")
    downloader = pooch.HTTPDownloader(
        progressbar=_ProgressAdapter(progress), chunk_size=2**16, timeout=30
    )
    checksum = DATA_SETS[name].checksum
    try:
        return Path(pooch.retrieve(url, checksum, f"{name}.zip", directory, downloader=downloader))
    except OSError as error:
        raise EvenhandError(
            f"Cannot download {url} to {get_cache_directory()} "
            f"({type(error).__name__}: {format_value(error, 160)}). "
            "Check the connection and the directory, or set another URL with --mirror."
        ) from error
    except ValueError as error:
        raise EvenhandError(
            f"The download from {url} does not match its checksum, and was deleted. Retry. "
            "If the publisher has replaced the archive, download it manually and pass its path."
        ) from error


def download_data_set(
    name: str, mirror: str | None = None, progress: _ProgressCallback = lambda fraction: None
) -> Path:
    """Download the data set `name` unless it is cached, and return its directory."""
    if name not in DATA_SETS:
        raise EvenhandError(
            f"Unknown data set {format_value(name)}.{format_suggestion(name, DATA_SETS)} "
            f"The data sets are: {', '.join(DATA_SETS)}."
        )
    data_set, directory = DATA_SETS[name], get_cache_directory() / name
    # The ratings are written last, so a data set that resolves by name is complete.
    filenames = (*data_set.extra_filenames, data_set.catalog_filename, data_set.ratings_filename)
    if all((directory / filename).is_file() for filename in filenames):
        return directory
    url = f"{(mirror or DEFAULT_BASE_URL).rstrip('/')}/{name}.zip"
    create_directory(get_cache_directory())
    with (
        create_temporary_directory(get_cache_directory()) as temporary_directory,
        zipfile.ZipFile(_fetch_archive(name, url, temporary_directory, progress)) as archive,
    ):
        directory.mkdir(exist_ok=True)
        for filename in filenames:
            with (
                write_atomically(directory / filename) as temporary_path,
                archive.open(f"{name}/{filename}") as source,
                temporary_path.open("wb") as target,
            ):
                shutil.copyfileobj(source, target)
    return directory


def resolve_data_set_paths(source: PathLike) -> tuple[Path, Path | None]:
    """Return the ratings and catalog paths for a file, a directory or a cached data set's name."""
    path, name = parse_path(source), os.fspath(source)
    is_data_set_name = name in DATA_SETS and not path.is_file()
    for directory in [path, get_cache_directory() / name] if is_data_set_name else [path]:
        for data_set in DATA_SETS.values():
            if (ratings := directory / data_set.ratings_filename).is_file():
                catalog = directory / data_set.catalog_filename
                return ratings, catalog if catalog.is_file() else None
    if is_data_set_name:
        raise EvenhandError(f"{name} is not downloaded yet. Run `evenhand download {name}` first.")
    return path, None
