"""Pseudo-Boolean problems: OPB, with products and negated literals, and WBO, which adds soft constraints."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lehr.base.errors import FileError
from lehr.constrained.model import INTEGER, Model
from lehr.constrained.rows import Indices, ProductTerms, Rows, Vector
from lehr.formats.programs import model_file
from lehr.formats.request import ProblemFile, ReadRequest
from lehr.formats.source import Source

_NUMBER = r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]{1,2})?"
_COMMENT = re.compile(r"^[ \t]*+\*.*+", re.MULTILINE)
_OPENING = re.compile(r"\s*+(min|max|soft)[ \t]*+:")
_TOP = re.compile(r"\s*+([0-9]{1,99})?\s*+;")
# Each group is one kind of word.
_WORD = re.compile(rf"({_NUMBER})|(~?[^\W\d][^\s~<>=:+#]*+)|(>=)|(<=)|(=)|(;)|\[([0-9]{{1,99}})\]")
_OTHER, _COEFFICIENT, _LITERAL, _AT_LEAST, _AT_MOST, _EQUAL, _END, _WEIGHT = range(8)
_SPACED = {";": " ; ", "≥": ">=", "≤": "<=", "=": " = ", "> =": " >=", "< =": " <=", "*": " ", "+ ": "+", "- ": "-"}
_CHUNK = re.compile(r"(?s:.{1,1000000})\S*+")
_BROKEN = "broken"


class _LiteralProducts(NamedTuple):
    """Products of two literals. Literal 2k is variable k, 2k + 1 is its negation, and −1 is true."""

    rows: Indices
    first: Indices
    second: Indices
    values: Vector

    def expanded(self, height: int, size: int) -> tuple[Vector, sparse.csr_array, ProductTerms]:
        """Each row's constant, its linear terms and its products, with 1 − x for a negation."""
        rows, first, second, values = self
        (i, not_i), (j, not_j) = np.divmod(first, 2), np.divmod(second, 2)
        sign_i, sign_j = (1 - 2 * not_i) * (i >= 0), (1 - 2 * not_j) * (j >= 0)
        both = values * sign_i * sign_j
        linear = np.r_[values * sign_i * not_j + both * (i == j), values * sign_j * not_i]
        used, paired = linear != 0, (both != 0) & (i != j)
        matrix = sparse.csr_array((linear[used], (np.r_[rows, rows][used], np.r_[i, j][used])), (height, size))
        products = ProductTerms(rows[paired], i[paired], j[paired], both[paired])
        return np.bincount(rows, values * not_i * not_j, height).astype(np.float64), matrix, products


def read_opb(request: ReadRequest, format: str) -> ProblemFile:
    source = request.source
    text = _COMMENT.sub("", source.text())
    kind, top = None, math.inf
    if opening := _OPENING.match(text):
        kind, end = opening[1], opening.end()
        if kind == "soft":
            if not (stated := _TOP.match(text, end)):
                raise source.error("'soft:' takes at most a top cost, and then ';'", text.count("\n", 0, end) + 1)
            top, end = float(stated[1] or "inf"), stated.end()
        text = "\n" * text.count("\n", 0, end) + text[end:]
    # The objective becomes row 0, so that all statements have one shape.
    text = text.replace(";", " = 0;", 1) if kind in ("min", "max") else f"= 0; {text}"
    statements = _Statements(source, text)
    soft = np.isfinite(statements.weights).any()
    if soft and (request.maximize or kind == "max"):
        raise source.error("the weight of broken constraints is minimised, so the objective cannot be maximised")
    if (np.abs(np.r_[statements.terms.values, np.nan_to_num(statements.weights, posinf=0)]) > 2**53).any():
        request.notes.append("costs beyond 2**53 are rounded to 16 digits")
    model = _model(statements, top)
    model.maximize = kind == "max"
    _rescale(request, model)
    return model_file(request, "wbo" if soft else format, model)


def completed(model: Any, given: dict[str, Any]) -> dict[str, Any]:
    """A solution in the file's own variables, with those that the reader added."""
    added = [label for label in model.labels if label not in given and ("*" in label or "#" in label)]
    state = dict.fromkeys(added, 0) | given
    for label in added:
        if "*" in label:
            state[label] = int(all(state.get(name.lstrip("~")) != (name[0] == "~") for name in label.split("*")))
    if switches := [label for label in added if label.startswith(f"{_BROKEN}#")]:
        broken = model.violations(state)
        state |= {label: int(label.removeprefix(_BROKEN) in broken) for label in switches}
    return state


class _Statements:
    """The objective and the constraints, as `[weight] terms relation number ;`."""

    def __init__(self, source: Source, text: str) -> None:
        for old, new in _SPACED.items():
            text = text.replace(old, new)
        self.source = source
        self.text = re.sub(rf"\[[ \t]*+({_NUMBER})[ \t]*+\](?=[\s+-])", r"[\1] ", text)
        distinct: dict[str, int] = defaultdict(itertools.count().__next__)
        chunks = (chunk[0].split() for chunk in _CHUNK.finditer(self.text))
        codes = np.fromiter(map(distinct.__getitem__, itertools.chain.from_iterable(chunks)), np.int32)
        words = list(distinct)
        known = [(found.lastindex or 0) if (found := _WORD.fullmatch(word)) else _OTHER for word in words]
        kinds = np.array(known, np.int8)[codes]
        self._check_order(kinds)
        pairs = list(zip(words, known, strict=True))
        numbers = np.array([float(word.strip("[]")) if kind in (_COEFFICIENT, _WEIGHT) else 0 for word, kind in pairs])

        ends = np.flatnonzero(kinds == _END)
        self.starts = np.r_[0, ends[:-1] + 1]
        self.limits, self.relations = numbers[codes[ends - 1]], kinds[ends - 2]
        self.weights = np.where(kinds[self.starts] == _WEIGHT, numbers[codes[self.starts]], np.inf)
        self.labels = self._labels([word.lstrip("~") for word, kind in pairs if kind == _LITERAL], len(ends) - 1)
        places = {label: 2 * place for place, label in enumerate(self.labels)}
        literals = np.array([places.get(word.lstrip("~"), -1) + (word[0] == "~") for word in words])[codes]

        kinds[ends - 1] = _OTHER
        heads, breaks = np.flatnonzero(kinds == _COEFFICIENT), np.flatnonzero(kinds != _LITERAL)
        rows, degrees = np.searchsorted(ends, heads), np.diff(breaks)[kinds[breaks[:-1]] == _COEFFICIENT] - 1
        if len(bare := heads[(degrees == 0) & (rows > 0)]):
            raise self.error(bare[0], "{!r} multiplies no variable")
        first, second = (np.where(degrees > k, literals[heads + 1 + k], -1) for k in (0, 1))
        self.definitions: dict[tuple[int, int], int] = {}
        for term in np.flatnonzero(degrees > 2).tolist():
            *factors, second[term] = sorted(literals[heads[term] + 1 :][: degrees[term]].tolist())
            first[term] = self._conjunction(factors)
        self.terms = _LiteralProducts(rows, first, second, numbers[codes[heads]])
        self.totals = np.bincount(rows, np.abs(self.terms.values), len(ends))
        if len(huge := np.flatnonzero(self.totals[1:] >= 2**53)):
            raise self.error(ends[huge[0] + 1], "the coefficients add up to 2**53 or more, where sums are not exact")

    def error(self, place: Any, cause: str) -> FileError:
        word = next(itertools.islice(re.finditer(r"\S+", self.text), int(place), None))
        return self.source.error(cause.format(word[0][:40]), self.text.count("\n", 0, word.start()) + 1)

    def _check_order(self, kinds: Any) -> None:
        before, twice_before = np.r_[_END, kinds[:-1]], np.r_[_END, _END, kinds][:-2]
        relation, after_relation, after_limit = (
            (each >= _AT_LEAST) & (each <= _EQUAL) for each in (kinds, before, twice_before)
        )
        for faulty, cause in (
            (kinds == _OTHER, "{!r} is not a coefficient, a variable, a whole [weight], >=, <=, = or ;"),
            (after_relation & (kinds != _COEFFICIENT), "a number must follow the relation, not {!r}"),
            (after_limit & (kinds != _END), "';' is missing before {!r}"),
            (~after_limit & (kinds == _END), "the constraint ends without >=, <= or = and a number"),
            ((kinds == _LITERAL) & (before != _LITERAL) & (before != _COEFFICIENT), "{!r} has no coefficient"),
            ((kinds == _WEIGHT) & ((before != _END) | (twice_before == _END)), "the weight {} must begin a constraint"),
        ):
            if faulty.any():
                raise self.error(faulty.argmax(), cause)
        if kinds[-1] != _END or not relation.any():
            raise self.error(len(kinds) - 1, "the last statement does not end in ';'; is the file cut short?")

    def _labels(self, used: list[str], constraints: int) -> list[str]:
        """x1, x2 and so on in order, with the unused ones that the header counts; other names as they appear."""
        labels, size = list(dict.fromkeys(used)), 0
        if header := re.search(r"#variable= *(\d{1,18}) +#constraint= *(\d{1,18})", self.source.head):
            size, promised = map(int, header.groups())
            self.source.check_size(size, 0)
            if promised > constraints:
                raise self.source.error(f"the header promises {promised:,} constraints, but there are {constraints:,}")
        if not all(re.fullmatch(r"x(0|[1-9][0-9]*)", label) for label in labels):
            return labels
        counted = {f"x{number}" for number in range(1, size + 1)}
        return sorted(counted if counted.issuperset(labels) else labels, key=lambda label: (len(label), label))

    def _conjunction(self, factors: list[int]) -> int:
        """The literal of a new variable that is the product of these. Products that begin alike share variables."""
        product = factors[0]
        for factor in factors[1:]:
            if (product, factor) not in self.definitions:
                self.definitions[product, factor] = 2 * len(self.labels)
                self.labels.append("*".join("~" * (each % 2) + self.labels[each // 2] for each in (product, factor)))
            product = self.definitions[product, factor]
        return product


def _model(statements: _Statements, top: float) -> Model:
    labels, weights, relations = statements.labels, statements.weights, statements.relations
    count, added = len(weights), len(statements.definitions)
    names: list[Hashable] = [*(f"#{row}" for row in range(count)), *labels[len(labels) - added :]]
    first, second, defined = np.array([(*pair, y) for pair, y in statements.definitions.items()], int).reshape(-1, 3).T
    rows, true = count + np.arange(added), np.full(added, -1)
    parts = [
        statements.terms,
        _LiteralProducts(rows, first, second, np.ones(added)),
        _LiteralProducts(rows, defined, true, true * 1.0),
    ]
    low = np.r_[np.where(relations == _AT_MOST, -np.inf, statements.limits), np.zeros(added)]
    high = np.r_[np.where(relations == _AT_LEAST, np.inf, statements.limits), np.zeros(added)]

    # A soft row costs its weight however far it is broken. One that can miss by other than 1 needs a switch for that.
    owners, values, soft = statements.terms.rows, statements.terms.values, np.isfinite(weights)
    least = np.bincount(owners, np.minimum(values, 0), count)
    miss = np.maximum(low[:count] - least, least + statements.totals - high[:count])
    whole = np.bincount(owners, values % 1, count) + statements.limits % 1 == 0
    capped = weights[soft].sum() >= top
    switched = np.flatnonzero(soft & (capped | ~whole | (miss > 1)))
    switches, true = len(labels) + np.arange(len(switched)), np.full(len(switched), -1)
    labels = [*labels, *(f"{_BROKEN}{names[row]}" for row in switched.tolist())]
    parts.append(_LiteralProducts(0 * switched, 2 * switches, true, weights[switched]))
    if capped:
        parts.append(_LiteralProducts(0 * switched + len(names), 2 * switches, true, weights[switched]))
        names, low, high = [*names, "top"], np.r_[low, -np.inf], np.r_[high, top - 1]
    weights, indicators = np.r_[weights, np.full(len(names) - count, np.inf)], np.full(len(names), -1)
    weights[switched], indicators[switched] = np.inf, switches

    terms = _LiteralProducts(*map(np.concatenate, zip(*parts, strict=True)))
    constants, matrix, (rows, first, second, values) = terms.expanded(len(names), len(labels))
    own = rows == 0
    constraints = Rows(
        matrix[1:],
        (low - constants)[1:],
        (high - constants)[1:],
        names[1:],
        products=ProductTerms(rows[~own] - 1, first[~own], second[~own], values[~own]),
        weights=weights[1:],
        indicators=indicators[1:],
        triggers=0,
    )
    Q = sparse.coo_array((values[own], (first[own], second[own])), (len(labels),) * 2)
    options: dict[str, Any] = {"integrality": INTEGER, "bounds": (0, 1), "labels": labels, "offset": constants[0]}
    return Model(matrix[:1].toarray()[0], Q=Q, constraints=constraints, **options)


def _rescale(request: ReadRequest, model: Model) -> None:
    """SCIP makes the objective whole and minimal, and says in comments what it was."""
    stated = dict(re.findall(rf"^\* +Obj\. (scale|offset) *: *({_NUMBER})", request.source.head, re.MULTILINE))
    scale, offset = float(stated.get("scale", 1)), float(stated.get("offset", 0))
    if (scale, offset) != (1, 0):
        model.linear, model.quadratic = scale * model.linear, scale * model.quadratic
        model.offset, model.maximize = scale * (model.offset + offset), model.maximize != (scale < 0)
        request.notes.append("the objective is scaled and shifted as SCIP's comments say")
