"""Formulas as postfix text, such as `$0 2.5 * sin`, in which checkpoints store them. It reads back node for node."""

from collections.abc import Sequence

import numpy as np

from lehr.symbolic import codes as c
from lehr.symbolic.genes import Genes
from lehr.symbolic.operators import BUILT_IN, Operators


def as_postfix(genes: Genes, operators: Operators, variables: Sequence[str] = ()) -> str:
    """Column k is written `$k`, or as `variables` says."""
    words = _words(operators) | dict(enumerate(variables, c.VARIABLE))
    nodes = zip(genes[0].tolist(), genes[1].tolist(), strict=True)
    return " ".join(repr(x) if code == c.CONSTANT else words.get(code) or f"${code - c.VARIABLE}" for code, x in nodes)


def from_postfix(text: str, operators: Operators) -> Genes:
    known, words = {word: code for code, word in _words(operators).items()}, text.split()
    codes = [c.VARIABLE + int(word[1:]) if word[0] == "$" else known.get(word, c.CONSTANT) for word in words]
    values = [float(word) if code == c.CONSTANT else 0.0 for code, word in zip(codes, words, strict=True)]
    return np.array(codes, np.int64), np.array(values)


def _words(operators: Operators) -> dict[int, str]:
    built_in = {code: each.name for code, each in BUILT_IN.items()} | {c.INVERSE: "inverse", c.FROM: "from"}
    return built_in | {code: f"@{each.name}" for code, each in operators.own.items()}
