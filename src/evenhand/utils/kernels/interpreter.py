"""Runs a kernel's source as Python, with the arithmetic of its compiled form.

Python and numba differ in scalar promotion, division by zero and some math functions, so the syntax
tree is rewritten first. One difference remains: numba gives a variable one type in all branches,
so a kernel must convert a float32 to float64 explicitly where it relies on that.
"""

import ast
import contextvars
import functools
import inspect
import math
import operator
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

_steps: contextvars.ContextVar[Iterator[None]] = contextvars.ContextVar("steps")

_ARITHMETIC_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
}
_BITWISE_OPERATORS = {ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor}
_LIBM_FUNCTION_NAMES = ("exp", "expm1", "log", "log1p", "log2", "log10", "tanh", "sqrt")


@functools.cache
def _find_common_type(left: type, right: type, keeps_bool: bool) -> Any:
    """Return the type in which numba combines two scalars. Integers widen to 64 bits."""
    dtypes = np.dtype(left), np.dtype(right)
    kinds = {dtype.kind for dtype in dtypes}
    if "O" in kinds:
        raise TypeError(f"Operands must be scalars, got {left} and {right}.")
    if "f" in kinds or (keeps_bool and kinds == {"b"}):
        return np.promote_types(*dtypes).type
    return np.uint64 if kinds == {"u"} else np.int64


def _create_operator(apply: Callable[[Any, Any], Any], keeps_bool: bool) -> Callable[..., Any]:
    def apply_promoted(left: Any, right: Any) -> Any:
        if type(left) is type(right) is np.float64:
            return apply(left, right)
        common_type = _find_common_type(left.__class__, right.__class__, keeps_bool)
        return apply(common_type(left), common_type(right))

    return apply_promoted


def _create_reduction(select: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    select_promoted = _create_operator(select, keeps_bool=True)
    return lambda *values: functools.reduce(select_promoted, values)


def _convert_float(value: Any) -> Any:
    """Convert a Python float to float64, since numpy would round it to a float32 operand's type."""
    return np.float64(value) if type(value) is float else value


def _create_math_function(name: str) -> Callable[[Any], Any]:
    """Call the C library, as numba does. numpy's SIMD implementations may round differently."""
    libm_function, ufunc = getattr(math, name), getattr(np, name)

    def apply(value: Any) -> Any:
        result_type = np.float32 if type(value) is np.float32 else np.float64
        try:
            return result_type(libm_function(value))
        except ValueError, OverflowError:
            return ufunc(value)

    return apply


_MATH_FUNCTIONS = {name: _create_math_function(name) for name in _LIBM_FUNCTION_NAMES}
_OVERRIDES = {
    "np": types.SimpleNamespace(vars(np) | _MATH_FUNCTIONS),
    "math": types.SimpleNamespace(vars(math) | _MATH_FUNCTIONS),
    "float": lambda value: value if type(value) is np.float32 else np.float64(value),
    "min": _create_reduction(min),
    "max": _create_reduction(max),
    "_convert_float": _convert_float,
    "_take_step": lambda: next(_steps.get()),
} | {
    f"_{node_type.__name__}": _create_operator(apply, node_type in _BITWISE_OPERATORS)
    for node_type, apply in (_ARITHMETIC_OPERATORS | _BITWISE_OPERATORS).items()
}


def _build_call(name: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(name), list(arguments))


class _KernelRewriter(ast.NodeTransformer):
    """Replaces operators with the functions in `_OVERRIDES`, and counts loop iterations."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        return _build_call(f"_{type(node.op).__name__}", node.left, node.right)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        self.generic_visit(node)
        fields: dict[str, Any] = vars(node.target) | {"ctx": ast.Load()}
        current = type(node.target)(**fields)
        value = _build_call(f"_{type(node.op).__name__}", current, node.value)
        return ast.Assign([node.target], value)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        operands = [node.left, *node.comparators]
        node.left, *node.comparators = (_build_call("_convert_float", each) for each in operands)
        return node

    def visit_For(self, node: ast.For | ast.While) -> ast.stmt:
        self.generic_visit(node)
        node.body.insert(0, ast.Expr(_build_call("_take_step")))
        return node

    visit_While = visit_For


def _create_lazy_callee(function: Any) -> Callable[..., Any]:
    return lambda *arguments, **keywords: _translate_function(function)(*arguments, **keywords)


@functools.cache
def _translate_function(function: Any) -> Callable[..., Any]:
    """Return the rewritten `function`. Each callee is rewritten at its first call."""
    tree: Any = ast.parse(inspect.getsource(function))
    tree.body[0].decorator_list = []
    tree = ast.fix_missing_locations(_KernelRewriter().visit(tree))
    namespace = function.__globals__ | _OVERRIDES
    for name in function.__code__.co_names:
        if callee := getattr(namespace.get(name), "py_func", None):
            namespace[name] = _create_lazy_callee(callee)
    exec(compile(tree, f"<interpreted {function.__name__}>", "exec"), namespace)
    translated: Callable[..., Any] = namespace[function.__name__]
    return translated


def list_arrays(value: object) -> list[NDArray[Any]]:
    """Return the arrays in `value`, which may be nested in tuples."""
    if isinstance(value, tuple):
        return [array for element in value for array in list_arrays(element)]
    return [value] if isinstance(value, np.ndarray) else []


def _box_result(value: Any) -> Any:
    """Convert numpy scalars to Python scalars, as a compiled kernel does on return."""
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_box_result, value))
    return value.item() if isinstance(value, np.generic) else value


def interpret_call(
    function: Callable[..., Any], arguments: tuple[Any, ...], steps: Iterator[None]
) -> tuple[Any] | None:
    """Return `(function(*arguments),)`, consuming one of `steps` for each loop iteration.

    If `steps` ends or Python cannot run the call, roll back the arrays and return None.
    """
    snapshots = [(array, array.copy()) for array in list_arrays(arguments) if array.flags.writeable]
    try:
        with np.errstate(all="ignore"), _steps.set(steps):
            return (_box_result(_translate_function(function)(*arguments)),)
    except Exception:  # The compiled kernel defines the result, or raises the same error.
        for array, snapshot in snapshots:
            if array.tobytes() != snapshot.tobytes():
                array[...] = snapshot
        return None
