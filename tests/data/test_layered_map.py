import random

from evenhand.data.layered_map import LayeredMap


def test_every_version_equals_a_dict_and_has_few_layers():
    rng, versions = random.Random(0), [(LayeredMap(), {})]
    for step in range(300):
        entries = {rng.randrange(400): step for _ in range(rng.randrange(4))}
        layered, expected = versions[-1]
        versions.append((layered.with_entries(entries), expected | entries))
    for layered, expected in versions:
        assert list(layered.items()) == list(expected.items())
        assert len(layered._layers) <= len(layered).bit_length()
