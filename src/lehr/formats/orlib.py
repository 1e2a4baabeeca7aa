"""OR-Library's QUBO files: `n m`, then `i j q` for one triangle of a symmetric Q. A bundle starts with its count.

The Biq Mac Library's `.sparse` files and QOBLIB's `.qs` files have the same layout, and are minimised.
"""

from lehr.binary.problems import Qubo
from lehr.formats.entries import Entries, read_counted
from lehr.formats.request import ReadRequest


def read(request: ReadRequest, *, maximize: bool = True) -> Qubo:
    rows = request.rows
    entries = _read_from_bundle(request) if rows.width(0) == 1 else _read_instance(request, 0, last=True)
    return Qubo(
        entries.undirected().symmetric_matrix(),
        request.offset,
        maximize=maximize if request.maximize is None else request.maximize,
        labels=entries.labels,
    )


def _read_instance(request: ReadRequest, header: int, *, last: bool) -> Entries:
    size, count = request.rows.counts(header, "variables entries")
    return read_counted(request, header, size, count, last=last)


def _read_from_bundle(request: ReadRequest) -> Entries:
    rows = request.rows
    [request.instances] = rows.counts(0, "instances")
    wanted = request.instance or 1
    # Walking every header also finds a bundle that is cut short or miscounted after the wanted instance.
    headers = [1]
    while len(headers) <= request.instances and headers[-1] < len(rows):
        headers.append(headers[-1] + 1 + rows.counts(headers[-1], "variables entries")[1])
    if len(headers) <= request.instances or headers[-1] > len(rows):
        raise rows.error(0, f"the file ends before the last of its {request.instances:,} instances does")
    if headers[-1] < len(rows):
        raise rows.error(headers[-1], f"this follows the last of the {request.instances:,} promised instances")
    if wanted > request.instances or (request.instance is None and request.instances > 1):
        raise request.no_such_instance()
    request.notes.append(f"instance {wanted} of {request.instances}")
    return _read_instance(request, headers[wanted - 1], last=False)
