"""A formula as a sum of terms with a factor each, which is how people write one."""

from typing import NamedTuple

import numpy as np

from lehr.symbolic import codes as c
from lehr.symbolic.genes import Genes, constants_of, fold, simplified
from lehr.symbolic.simple_numbers import simplest_near

Nodes = list[tuple[int, float]]


class _TermSum(NamedTuple):
    """A subtree, and the same as factors with their terms. A constant's term has no nodes."""

    nodes: Nodes
    terms: list[tuple[float, Nodes]]


def term_by_term(genes: Genes) -> Genes:
    """Simplified, and with the outer factor multiplied into a sum's terms unless that takes more nodes."""
    genes = simplified(genes)
    constants = [_TermSum([(c.CONSTANT, value)], [(value, [])]) for value in constants_of(genes).tolist()]
    terms = fold(genes[0], constants, lambda column: _whole([(c.VARIABLE + column, 0)]), _joined).terms
    nodes: Nodes = []
    for factor, term in terms:
        # Taking a factor out and multiplying it in again can leave it a rounding away from a simple number.
        factor, later = simplest_near(factor, 1e-15 * abs(factor)) or factor, bool(nodes)
        subtracted = later and factor == -1 and bool(term)
        nodes += term
        if not term or not (factor == 1 or subtracted):
            nodes += [(c.CONSTANT, factor), *[(c.MULTIPLY, 0)] * bool(term)]
        nodes += [(c.SUBTRACT if subtracted else c.ADD, 0)] * later
    if len(nodes) > len(genes[0]):
        return genes
    return np.array([code for code, _ in nodes]), np.array([value for _, value in nodes], float)


def _whole(nodes: Nodes) -> _TermSum:
    return _TermSum(nodes, [(1.0, nodes)])


def _joined(code: int, *parts: _TermSum) -> _TermSum:
    nodes = [*(node for part in parts for node in part.nodes), (code, 0)]
    if code in (c.ADD, c.SUBTRACT, c.FROM):
        signs = {c.ADD: (1, 1), c.SUBTRACT: (1, -1), c.FROM: (-1, 1)}[code]
        signed = zip(signs, parts, strict=True)
        return _TermSum(nodes, [(sign * factor, term) for sign, part in signed for factor, term in part.terms])
    if code == c.MULTIPLY and parts[1].nodes[-1][0] == c.CONSTANT:
        return _TermSum(nodes, [(parts[1].nodes[-1][1] * factor, term) for factor, term in parts[0].terms])
    return _whole(nodes)
