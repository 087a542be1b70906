"""The JSON encoder for responses: orjson, or pydantic-core where orjson has no wheel."""

from collections.abc import Callable
from functools import partial

from pydantic_core import to_json

encode_json: Callable[[object], bytes]
try:
    from orjson import dumps as encode_json
except ImportError:
    encode_json = partial(to_json, inf_nan_mode="null")
