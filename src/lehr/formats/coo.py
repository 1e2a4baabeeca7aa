"""dimod's COO text: an optional `# vartype=SPIN`, then `i j bias`. A bias with i = j is linear; repeats add."""

from collections.abc import Hashable, Sequence

from scipy.sparse import coo_array

from lehr.binary.problems import Ising, Qubo
from lehr.formats import edge_lists
from lehr.formats.entries import read_uncounted
from lehr.formats.request import ReadRequest
from lehr.formats.statements import stated_vartypes


def read(request: ReadRequest) -> Ising | Qubo:
    vartypes = stated_vartypes(request)
    if not vartypes:
        request.notes.append("no '# vartype=SPIN' line, so the variables are 0 or 1")
    entries = edge_lists.read_named(request) or read_uncounted(request)
    if entries.weights is None:
        raise request.source.error("no column holds the biases; name one with --column weight=NAME")
    return build(request, " and ".join(sorted(vartypes)) or "BINARY", entries.matrix(), request.offset, entries.labels)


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
