"""The LLVM IR of `borrow_arrays`. Importing this module imports numba."""

from typing import Any

from numba import types


def _clear_owners(context: Any, builder: Any, value_type: Any, value: Any) -> Any:
    if isinstance(value_type, types.Array):
        array = context.make_array(value_type)(context, builder, value)
        array.meminfo = array.meminfo.type(None)
        return array._getvalue()
    if isinstance(value_type, types.BaseTuple):
        for index, field_type in enumerate(value_type):
            field = _clear_owners(context, builder, field_type, builder.extract_value(value, index))
            value = builder.insert_value(value, field, index)
    return value


def define_borrow_arrays(_typing_context: Any, value_type: Any) -> tuple[Any, Any]:
    """Return the signature and the code generator."""

    def generate_code(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return _clear_owners(context, builder, value_type, arguments[0])

    return value_type(value_type), generate_code
