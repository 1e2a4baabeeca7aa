"""Formulas as flat arrays: the codes of their nodes in postfix order, and a value for each constant."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from lehr.symbolic import codes as c
from lehr.symbolic.operators import Operators
from lehr.symbolic.trees import new_tree, simplify_whole

Genes = tuple[NDArray[np.int64], NDArray[np.float64]]
Part = TypeVar("Part")


def fold(
    codes: NDArray[np.int64], constants: Sequence[Part], variable: Callable[[int], Part], operate: Callable[..., Part]
) -> Part:
    """Build something from the leaves up. `operate` is given a code and its operands."""
    stack, numbers = [], iter(constants)
    for code in codes.tolist():
        if code == c.CONSTANT or code >= c.VARIABLE:
            stack.append(next(numbers) if code == c.CONSTANT else variable(code - c.VARIABLE))
        else:
            count = 1 + (code >= c.ADD)
            stack[-count:] = [operate(code, *stack[-count:])]
    return stack[0]


def compute(codes: NDArray[np.int64], constants: Any, columns: Any, operators: Operators) -> NDArray[np.float64]:
    """In float64. Constants that are columns give a row of values for each of their rows."""

    def operate(code: int, *operands: Any) -> Any:
        if code not in operators.own:
            return operators[code].function(*operands)
        flat = np.broadcast_arrays(*operands, columns[0])[:-1]
        return np.asarray(operators[code].function(*(each.flatten() for each in flat)), float).reshape(flat[0].shape)

    with np.errstate(all="ignore"):
        return fold(codes, constants, columns.__getitem__, operate) + np.zeros(columns.shape[1])  # type: ignore[no-any-return]


def constants_of(genes: Genes) -> NDArray[np.float64]:
    return genes[1][genes[0] == c.CONSTANT]  # type: ignore[no-any-return]


def with_constants(codes: NDArray[np.int64], constants: Any) -> Genes:
    values = np.zeros(len(codes))
    values[codes == c.CONSTANT] = constants
    return codes, values


def scaled(genes: Genes, scale: float, shift: float) -> Genes:
    return np.r_[genes[0], c.CONSTANT, c.MULTIPLY, c.CONSTANT, c.ADD], np.r_[genes[1], scale, 0, shift, 0]


def simplified(genes: Genes) -> Genes:
    size = simplify_whole(*genes, tree := new_tree(len(genes[0])))
    return tree.codes[:size].copy(), tree.values[:size].copy()
