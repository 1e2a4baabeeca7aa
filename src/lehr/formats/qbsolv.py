"""qbsolv's `.qubo` files: `p qubo topology maxNodes nNodes nCouplers`, then `i j q`, each counted once."""

import re

from lehr.binary.problems import Qubo
from lehr.formats.entries import read_counted
from lehr.formats.request import ReadRequest
from lehr.formats.source import Source


def matches(source: Source) -> bool:
    return bool(re.search(r'^[ \t"]*+p[ \t,;"]++qubo\b', source.head, re.IGNORECASE | re.MULTILINE))


def read(request: ReadRequest) -> Qubo:
    if [field.lower() for field in request.rows.fields(0)[:2]] != [b"p", b"qubo"]:
        raise request.rows.error(0, "expected 'p qubo 0 maxNodes nNodes nCouplers' before the entries")
    size, nodes, couplers = request.rows.counts(0, "_ _ _ maxNodes nNodes nCouplers")
    entries = read_counted(request, 0, size, nodes + couplers, base=0)
    entries.refuse_repeats()
    return Qubo(entries.matrix(), request.offset, maximize=bool(request.maximize), labels=entries.labels)
