import json
import math
import runpy
import sys

import pytest

from evenhand.service import encoding


@pytest.mark.parametrize("hides_orjson", [False, True])
def test_json_is_the_same_without_orjson(monkeypatch, hides_orjson):
    if hides_orjson:
        monkeypatch.setitem(sys.modules, "orjson", None)
    encode_json = runpy.run_path(encoding.__file__)["encode_json"]
    document = {"Ève": (0.1 + 0.2, 2**53 + 1, None, True), "non-finite": [math.nan, math.inf]}
    expected = {"Ève": [0.1 + 0.2, 2**53 + 1, None, True], "non-finite": [None, None]}
    assert json.loads(encode_json(document)) == expected
