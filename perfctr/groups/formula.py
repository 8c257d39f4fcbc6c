"""Arithmetic formulas. Python's parser reads them, and this module walks the tree itself."""

import ast
import math
import operator
import warnings
from collections.abc import Callable, Collection, Mapping

from perfctr.model.value import Value, combine, exact

MAX_LENGTH = 2000
MAX_DEPTH = 200

OPERATORS: dict[type, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}
# Each with the fewest and the most arguments it takes.
FUNCTIONS: dict[str, tuple[Callable[..., float], int, int]] = {
    "abs": (abs, 1, 1),
    "sqrt": (math.sqrt, 1, 1),
    "min": (min, 2, MAX_LENGTH),
    "max": (max, 2, MAX_LENGTH),
    # Its first argument. If that was not measured but the second is 0, then 0.
    "zero_unless": (lambda value, evidence: value, 2, 2),
}


class Formula:
    """Raises ValueError, with the reason, for anything but arithmetic on names and numbers."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise ValueError(f"it is longer than {MAX_LENGTH} characters; split it into metrics")
        self.text = " ".join(text.split())
        self.names: set[str] = set()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self._tree = ast.parse(self.text.replace("^", "**"), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise ValueError(f"{self.text!r} is not a valid formula") from error
        self._check(self._tree, 0)

    def _check(self, node: ast.expr, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise ValueError(f"it nests deeper than {MAX_DEPTH}; split it into metrics")
        match node:
            case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
                if not number < 1e308:
                    raise ValueError("a number in it is too large")
            case ast.Name(id=name):
                self.names.add(name)
            case _:
                for operand in _operation(node, self.text.replace("^", "**"))[1]:
                    self._check(operand, depth + 1)

    def evaluate(self, values: Mapping[str, Value]) -> Value:
        return _evaluate(self._tree, values)

    def adds_up(self, totals: Collection[str]) -> bool:
        """Whether it is a total or a rate: it doubles if the `totals` do, in the same time."""
        return _degree(self._tree, totals) == 1


def _degree(node: ast.expr, totals: Collection[str]) -> float:
    """NaN if it has none."""
    match node:
        case ast.Constant():
            return 0
        case ast.Name(id=name):
            return 1 if name in totals else math.nan
        case ast.BinOp(left=left, op=ast.Div(), right=ast.Name(id="gpu_time" | "wall_time")):
            return _degree(left, totals)
        case ast.Call(func=ast.Name(id="zero_unless"), args=[wanted, _]):
            return _degree(wanted, totals)
    function, operands = _operation(node)
    first, *rest = (_degree(operand, totals) for operand in operands)
    if function in (operator.mul, operator.truediv):
        return first + rest[0] if function is operator.mul else first - rest[0]
    linear = function in (operator.add, operator.sub, operator.pos, operator.neg)
    return first if (linear or first == 0) and all(d == first for d in rest) else math.nan


def _operation(node: ast.expr, text: str = "") -> tuple[Callable[..., float], list[ast.expr]]:
    match node:
        case ast.BinOp(left=left, op=op, right=right) if type(op) in OPERATORS:
            return OPERATORS[type(op)], [left, right]
        case ast.UnaryOp(op=sign, operand=operand) if type(sign) in OPERATORS:
            return OPERATORS[type(sign)], [operand]
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]) if name in FUNCTIONS:
            function, fewest, most = FUNCTIONS[name]
            if not fewest <= len(arguments) <= most:
                raise ValueError(f"{name}() cannot take {len(arguments)} arguments")
            return function, arguments
    raise ValueError(
        f"{text[node.col_offset : node.end_col_offset]!r:.60} is not allowed. "
        f"Use names, numbers, + - * / ^ and the functions {', '.join(FUNCTIONS)}"
    )


def _evaluate(node: ast.expr, values: Mapping[str, Value]) -> Value:
    match node:
        case ast.Constant(value=int() | float() as number):
            return exact(number)
        case ast.Name(id=name):
            return values[name]
        case ast.Call(func=ast.Name(id="zero_unless"), args=[wanted, sign]):
            value, evidence = _evaluate(wanted, values), _evaluate(sign, values)
            if value.value is None and evidence.value == 0:
                return evidence
            return value
    function, operands = _operation(node)
    return combine(function, *(_evaluate(operand, values) for operand in operands))
