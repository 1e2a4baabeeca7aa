"""What the comments and titles of a list or a matrix say of its problem. Each is honoured, or refused by name."""

import itertools
import re
from collections.abc import Iterator

from lehr.base.errors import FileError
from lehr.formats import detection
from lehr.formats.request import ReadRequest
from lehr.formats.source import NPY, ZIP
from lehr.formats.tables.cells import is_number

_NUMBER = r"[-+]?(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d++)?"
_OF = r"(?:(?:objective|obj|energy|qubo|ising|optimi[sz]ation|problem) ?)?"
_IS = r"[\s:=,;]++(?:(?:is|of|by) )?"
_OFFSET = r"(?:offset|constant(?: ?(?:term|offset))?|const|shift)"
_SCALE = r"(?:scal(?:e|ed|ing)(?: ?factor)?|factor|multipli(?:er|ed)|divi(?:sor|ded)|normali[sz](?:ed|ation))"
_SENSE = r"(min|max)(?:imi[sz](?:e|ation)|imum)?"
_STATED_OFFSET = re.compile(rf"{_OF}{_OFFSET}{_IS}({_NUMBER})")
_UNIT_SCALE = re.compile(rf"{_OF}{_SCALE}{_IS}1(?:\.0*)?")
_STATED_SENSE = re.compile(rf"{_OF}(?:(?:sense|direction|objective|goal){_IS}|(?=m..imi)){_SENSE}(?: problem)?")
_STATED_FLAG = re.compile(rf"{_SENSE} ?[:=] ?(true|false)")
_OTHER_STATEMENT = re.compile(
    rf"\b{_OF}(?:(?:{_OFFSET}|{_SCALE})(?:{_IS}\(?{_NUMBER}(?![a-z])| ?[:=])|sense ?[:=])|\bnegated\b|^bip\b"
)
_KEYWORD = re.compile("offset|const|shift|scal|factor|multipli|divi|normali|sense|min|max|negated|bip", re.IGNORECASE)
_SENSE_IN_PROSE = re.compile(r"\b(min|max)imi[sz]")


def apply(request: ReadRequest, *, maximize: bool) -> None:
    """Set the request's offset and, unless the caller did, its sense. `maximize` is the format's own sense."""
    offsets: dict[float, str] = {}
    senses: dict[bool, str] = {}
    hints: dict[bool, str] = {}
    for remark in filter(_KEYWORD.search, _remarks(request)):
        for clause in _clauses(remark):
            if offset := _STATED_OFFSET.fullmatch(clause):
                offsets[int(offset[1]) if re.fullmatch(r"[-+]?\d{1,99}", offset[1]) else float(offset[1])] = remark
            elif sense := _STATED_SENSE.fullmatch(clause):
                senses[sense[1] == "max"] = remark
            elif flag := _STATED_FLAG.fullmatch(clause):
                senses[(flag[1] == "max") == (flag[2] == "true")] = remark
            elif _OTHER_STATEMENT.search(clause) and not _UNIT_SCALE.fullmatch(clause):
                raise _error(request, remark, "may change the problem; apply it to the numbers if so, and delete it")
            else:
                hints |= {word == "max": remark for word in _SENSE_IN_PROSE.findall(clause)}
    if len(offsets) > 1:
        raise _error(request, [*offsets.values()][1], "gives a second offset; keep one")
    if request.maximize is None:
        maximize = next(iter(senses), maximize)
        # Prose beside a plain statement, such as that the largest cut minimises the energy, does not overrule it.
        if contrary := (senses or hints).get(not maximize):
            raise _error(request, contrary, "leaves the sense in doubt; give --maximize or --minimize")
        if senses:
            request.maximize = maximize
            request.notes.append(f"a comment says to {'maximize' if maximize else 'minimize'}")
    request.offset = next(iter(offsets), 0)
    if request.offset:
        request.notes.append(f"a comment gives the offset {request.offset}")


def stated_vartypes(request: ReadRequest) -> set[str]:
    found = re.findall(r"vartype[\"']? *[:=] *[\"']?(?:vartype\.)?(\w+)", _text(request))
    return {name.upper() for name in found}


def snap_edges(request: ReadRequest) -> int | None:
    """How many edges the comments of a SNAP list promise: 0 if they do not say, and None for another kind of file."""
    text = _text(request)
    if not re.search(r"^(?:un)?directed graph|^fromnodeid\b|^a?sym (?:unweighted|pos)", text, re.MULTILINE):
        return None
    counts = re.search(r"^nodes: \d++ edges: (\d{1,18})$", text, re.MULTILINE)
    return int(counts[1]) if counts else 0


def is_zimpl(request: ReadRequest) -> bool:
    """Whether the file has the comment with which Zimpl and QOBLIB begin a QUBO."""
    return any(comment.startswith("ObjectiveOffset") for comment in request.comments)


def says_graph(request: ReadRequest) -> bool:
    graph = re.search(r"\bgraph\b|\bmax(?:imum)?[- ]?cut\b", _text(request)) or snap_edges(request) is not None
    return (bool(graph) or bool(detection.ATTRIBUTES.search(request.source.head))) and not says_quadratic(request)


def says_quadratic(request: ReadRequest) -> bool:
    return bool(request.offset or re.search(r"\bqubo\b", _text(request)))


def _text(request: ReadRequest) -> str:
    return "\n".join(_remarks(request)).lower()


def _remarks(request: ReadRequest) -> list[str]:
    """The comments, and the titles above the data."""
    if request.source.data.startswith((NPY, ZIP)):
        return []
    rows = [[cell for cell in row if cell.strip()] for row in detection.first_rows(request.source)]
    # Between names, a line as long as the last one is an edge.
    width = len(rows[-1]) if rows and not all(map(is_number, rows[-1])) else None
    titles = itertools.takewhile(lambda row: row and not is_number(row[0]) and len(row) != width, rows)
    return [*map(" ".join, titles), *request.comments]


def _clauses(remark: str) -> Iterator[str]:
    """Split `a=1 b=2` and `a: 1, b: 2` into their statements."""
    text = " ".join(re.sub(r"[\"'{}_]", " ", remark.lower().replace("−", "-")).split())
    text = re.sub(r"([:=] ?[^\s:=]++) (?=\w++ ?[:=])", r"\1, ", text)
    return (clause.strip(" ,;").removesuffix(".") for clause in re.split(r"[,;|] ?(?=[a-z])", text))


def _error(request: ReadRequest, remark: str, cause: str) -> FileError:
    before, found, _ = request.source.text().partition(remark)
    return request.source.error(f"the remark {remark[:80]!r} {cause}", before.count("\n") + 1 if found else None)
