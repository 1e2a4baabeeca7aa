"""dimod's COO text: an optional `# vartype=SPIN`, then `i j bias`. A bias with i = j is linear; repeats add."""

import re
from collections.abc import Hashable, Sequence

from scipy.sparse import coo_array

from lehr.binary.problems import Ising, Qubo
from lehr.formats.entries import check_headings, read_uncounted
from lehr.formats.request import ReadRequest


def stated_vartypes(request: ReadRequest) -> set[str]:
    text = request.rows.comments + b"\n" + b" ".join(request.rows.headings)
    return {name.decode().upper() for name in re.findall(rb"vartype *[:=] *(?:vartype\.)?(\w+)", text, re.IGNORECASE)}


def read(request: ReadRequest) -> Ising | Qubo:
    vartypes = stated_vartypes(request)
    if not vartypes:
        request.notes.append("no '# vartype=SPIN' line, so the variables are 0 or 1")
    check_headings(request.rows)
    entries = read_uncounted(request)
    return build(request, " and ".join(sorted(vartypes)) or "BINARY", entries.matrix(), 0, entries.labels)


def build(
    request: ReadRequest, vartype: str, biases: coo_array, offset: float, labels: Sequence[Hashable]
) -> Ising | Qubo:
    if vartype not in ("SPIN", "BINARY"):
        raise request.source.error(f"the vartype must be SPIN or BINARY, not {vartype}")
    return as_problem(vartype, biases, offset, labels, maximize=bool(request.maximize))


def as_problem(
    vartype: str, biases: coo_array, offset: float, labels: Sequence[Hashable], *, maximize: bool = False
) -> Ising | Qubo:
    """Make the problem that dimod means by a matrix with the linear biases on its diagonal."""
    if vartype == "BINARY":
        return Qubo(biases, offset, maximize, labels=labels)
    off = biases.row != biases.col
    couplings = coo_array((biases.data[off], (biases.row[off], biases.col[off])), shape=biases.shape)
    return Ising(couplings, biases.diagonal(), offset, labels=labels)
