"""METIS and Chaco graphs: `n m [fmt [ncon]]`, then a line of neighbours for each vertex, even if it has none."""

import re
from dataclasses import replace

import numpy as np

from lehr.base.errors import InputError
from lehr.formats.entries import Entries
from lehr.formats.request import ReadRequest
from lehr.formats.source import Source

_HEADER = re.compile(
    r"(?:\s*+[%#].*+)*+\s*+(\d{1,18})[ \t]++(\d{1,18})(?:[ \t]++([01]{1,3})(?:[ \t]++(\d{1,3}))?)?[ \t]*+$", re.M
)


def may_match(source: Source) -> bool:
    """A quick look, which most lists of edges fail: a header, and about a line for each vertex."""
    header = _HEADER.match(source.head)
    if not header or not int(header[2]):
        return False
    lines = max(source.data.count(b"\n"), source.data.count(b"\r"))
    return int(header[1]) <= lines <= int(header[1]) + source.data.count(b"%") + 100


def is_valid(request: ReadRequest) -> bool:
    try:
        read(replace(request, notes=[], find=None))
    except InputError:
        return False
    return True


def read(request: ReadRequest) -> Entries:
    source = request.source
    text = source.text()
    header = _HEADER.match(text)
    if not header:
        raise source.error("expected METIS's header 'vertices edges', perhaps with fmt and ncon; or give --format")
    size, count, top = int(header[1]), int(header[2]), text.count("\n", 0, header.end()) + 1
    source.check_size(size, count, top)
    sized, vertex_weights, weighted = map(int, (header[3] or "").zfill(3))
    skipped = sized + vertex_weights * int(header[4] or 1)
    weighs = bool(vertex_weights and request.weighs_vertices)
    if weighs and skipped > sized + 1:
        raise source.error(f"each vertex has {header[4]} weights, but a set is weighed by one", top)
    if skipped > weighs:
        request.notes.append("vertex sizes ignored" if weighs else "vertex sizes and weights ignored")
    own_weights = []
    lines, degrees, fields = [], [], []
    for line, content in enumerate(text[header.end() :].rstrip().split("\n")[1:], top + 1):
        if not content.lstrip().startswith(("%", "#")):
            if not re.fullmatch(r"(?:\s*+[-+]?\d{1,18}+(?:\.\d*+)?(?:[eE][-+]?\d\d?)?(?!\S))*+\s*+", content):
                raise source.error("a line of METIS holds only numbers, with spaces between them", line)
            row = content.split()
            if len(row) < skipped or (len(row) - skipped) % (1 + weighted):
                raise source.error(f"this line does not fit METIS's fmt {header[3]}", line)
            lines.append(line)
            degrees.append((len(row) - skipped) // (1 + weighted))
            fields += row[skipped:]
            own_weights += row[sized:skipped] * weighs
    if len(lines) > size or sum(degrees) != 2 * count:
        raise source.error(
            f"the METIS header promises {size:,} lists with {2 * count:,} neighbours in all, "
            f"but {len(lines):,} with {sum(degrees):,} follow",
            top,
        )
    numbers = np.array(fields, np.float64 if re.search("[.eE]", "".join(fields)) else np.int64).reshape(
        -1, 1 + weighted
    )
    i, j = np.repeat(np.arange(len(lines)), degrees), numbers[:, 0].clip(-1, size + 1).astype(np.int64)
    base = int(j.min(initial=1) != 0)
    labels, weights = range(base, base + size), numbers[:, 1] if weighted else None
    edges = Entries(request, lambda k: lines[i[k]], i, j - base, weights, labels)
    if (wrong := (edges.j < 0) | (edges.j >= size) | (edges.j == i) | (j != numbers[:, 0])).any():
        k = int(wrong.argmax())
        raise edges.error(k, f"{numbers[k, 0]} cannot be a neighbour of vertex {labels[i[k]]}, of {size:,} vertices")
    edges.refuse_repeats()
    matrix = edges.matrix().tocsr()
    a, b = (matrix != matrix.T).nonzero()
    if len(a):
        cause = f"vertices {labels[a[0]]} and {labels[b[0]]} do not list each other alike, as METIS requires"
        raise source.error(cause, lines[a[0]])
    request.vertex_weights.update(zip(labels, map(float, own_weights), strict=False))
    return edges.select(i < edges.j)
