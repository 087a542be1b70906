"""The Adam optimiser with decoupled weight decay (AdamW)."""

from collections.abc import Sequence

import numpy as np

from evenhand.utils.arrays import Floats
from evenhand.utils.jit import jit_fastmath

_BETA1, _BETA2 = np.float32(0.9), np.float32(0.99)
# Keeps the moments out of the subnormal range, where arithmetic is many times slower.
_SUBNORMAL_GUARD = np.float32(1e-20)
_EPSILON = np.float32(1e-4)


@jit_fastmath
def _update_weights(
    weights: Floats, gradients: Floats, means: Floats, squares: Floats, rate: float, shrink: float
) -> None:
    one = np.float32(1)
    for index in range(len(weights)):
        gradient = gradients[index]
        means[index] = _BETA1 * means[index] + (one - _BETA1) * gradient + _SUBNORMAL_GUARD
        squares[index] = (
            _BETA2 * squares[index] + (one - _BETA2) * gradient * gradient + _SUBNORMAL_GUARD
        )
        update = np.float32(rate) * means[index] / (np.sqrt(squares[index]) + _EPSILON)
        weights[index] = np.float32(shrink) * weights[index] - update


class Adam:
    """Updates float32 arrays in place. The learning rate decays to 0 over the second half."""

    def __init__(self, weights: Sequence[Floats], steps: int, rate: float, decay: float) -> None:
        self._weights = weights
        self._moments = [np.zeros((2, array.size), np.float32) for array in weights]
        self._learning_rate, self._weight_decay = rate, decay
        self._step_count, self._step = steps, 0

    def apply_gradients(self, gradients: Sequence[Floats]) -> None:
        """Take one step. Weight decay applies to matrices, not to bias vectors."""
        rate = self._learning_rate * min(1, 2 * (1 - self._step / self._step_count))
        self._step += 1
        mean_bias, square_bias = (1 - float(beta) ** self._step for beta in (_BETA1, _BETA2))
        step_size = rate * (square_bias**0.5 / mean_bias)
        for array, gradient, moments in zip(self._weights, gradients, self._moments, strict=True):
            shrink = 1 - rate * self._weight_decay * (array.ndim > 1)
            means, squares = moments
            _update_weights(array.reshape(-1), gradient.ravel(), means, squares, step_size, shrink)
