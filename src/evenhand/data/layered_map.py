"""An immutable map whose versions share their entries."""

from collections.abc import Iterator, Mapping, Sequence


class LayeredMap[K, V](Mapping[K, V]):
    """A stack of dicts, newest first, in which each is over twice the size of the one before.

    There are O(log n) layers, and adding an entry costs amortized O(log n).
    """

    def __init__(self, layers: tuple[dict[K, V], ...] = ()) -> None:
        self._layers = layers

    def with_entries(self, entries: dict[K, V]) -> LayeredMap[K, V]:
        """Return a map in which `entries` override this one's. It takes ownership of `entries`."""
        layers = self._layers
        while layers and len(layers[0]) <= 2 * len(entries):
            entries, layers = layers[0] | entries, layers[1:]
        return LayeredMap((entries, *layers)) if entries else self

    def find_keys(self, keys: Sequence[K]) -> list[bool]:
        """Return whether each of `keys` is present."""
        found = {key for layer in self._layers for key in keys if key in layer}
        return [key in found for key in keys]

    def __getitem__(self, key: K) -> V:
        for layer in self._layers:
            if key in layer:
                return layer[key]
        raise KeyError(key)

    def __iter__(self) -> Iterator[K]:
        return iter({key: None for layer in reversed(self._layers) for key in layer})

    def __len__(self) -> int:
        return len(set[K]().union(*self._layers))
