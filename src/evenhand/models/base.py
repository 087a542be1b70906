"""The interfaces of models and scorers, which use arrays and indices only."""

import contextlib
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from evenhand.data.interaction_matrix import InteractionMatrix, RatingScale
from evenhand.data.overlay import OverlayMatrix
from evenhand.utils.arrays import Floats, Ints
from evenhand.utils.specs import Registry, Spec

type Arrays = Mapping[str, NDArray[Any]]
type ProgressCallback = Callable[[float], None]
"""Called with the completed fraction of the work, from 0 to 1."""


class Scorer(ABC):
    """A fitted model."""

    gives_probabilities = False
    """Whether a score is the probability that the user likes the item. See `calibration`."""

    notes: tuple[str, ...] = ()
    """Warnings from training, for the user."""

    @abstractmethod
    def score_items(self, matrix: InteractionMatrix, users: Ints) -> Floats:
        """Score every item for each row of `matrix`.

        Args:
            matrix: The interactions of the users to score.
            users: Each row's index in the training matrix, or -1 to fold in a new or changed row.

        Returns:
            A new rows × items float32 array. Each row is bitwise independent of the others.
        """

    def compute_affinities(self, sources: Ints, targets: Ints) -> Floats | None:
        """Return the effect of liking each source item on each target's score; None if unknown."""
        return None

    def update_histories(self, histories: OverlayMatrix) -> Scorer:
        """Return a scorer for `histories`, without scanning them. Extra columns are ignored."""
        return self

    def select_users(self, users: Ints, histories: InteractionMatrix) -> Scorer:
        """Return a scorer that holds only these user indices, whose rows are `histories`."""
        return self

    @abstractmethod
    def get_arrays(self) -> Arrays:
        """Return the named arrays from which `Model.load_scorer` rebuilds this scorer."""


@dataclass(frozen=True, kw_only=True)
class Model(Spec, ABC):
    """A training algorithm with its hyperparameters."""

    predicts_enjoyment: ClassVar[bool] = False
    """Whether `fit` also trains an `EnjoymentModel` beside this model's scorer."""

    @abstractmethod
    def fit(
        self, matrix: InteractionMatrix, scale: RatingScale, seed: int, progress: ProgressCallback
    ) -> Scorer:
        """Train a scorer on `matrix`. For a given `seed`, it is the same on any thread count."""

    @abstractmethod
    def load_scorer(self, arrays: Arrays, matrix: InteractionMatrix, scale: RatingScale) -> Scorer:
        """Rebuild a scorer from `Scorer.get_arrays`. The arrays may be read-only memory maps.

        Raises:
            KeyError, ValueError: An array is missing or inconsistent. Kernels check no bounds.
        """


def require_array(arrays: Arrays, name: str, *shape: int, dtype: type = np.float32) -> NDArray[Any]:
    """Return `arrays[name]`. Raise ValueError unless it has this `shape` and `dtype`."""
    if arrays[name].shape != shape or arrays[name].dtype != dtype:
        raise ValueError(f"the array {name} must be {dtype.__name__} with shape {shape}")
    return arrays[name]


def add_prefix(prefix: str, arrays: Arrays) -> dict[str, NDArray[Any]]:
    """Namespace a component's arrays as `prefix.name`."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def select_prefix(arrays: Arrays, prefix: str) -> Arrays:
    """Invert `add_prefix`, dropping the arrays of other components."""
    start = f"{prefix}."
    return {name[len(start) :]: array for name, array in arrays.items() if name.startswith(start)}


def scale_progress(progress: ProgressCallback, start: float, stop: float) -> ProgressCallback:
    """Map a subtask's progress from 0..1 to the interval `start`..`stop` of `progress`."""
    return lambda fraction: progress(min(stop, start + fraction * (stop - start)))


def split_progress(progress: ProgressCallback, costs: Sequence[float]) -> list[ProgressCallback]:
    """Divide `progress` among consecutive subtasks in proportion to their `costs`."""
    bounds = (np.cumsum([0, *costs]) / sum(costs)).tolist()
    return [scale_progress(progress, *interval) for interval in itertools.pairwise(bounds)]


@contextlib.contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread in the block, so that results do not depend on the core count."""
    import scipy.linalg  # noqa: F401 - threadpoolctl limits only loaded libraries.
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):
        yield


MODELS: Registry[Model] = Registry("model", Model)
