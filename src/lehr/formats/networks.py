"""GraphML, GML, GEXF, Pajek and node-link JSON, which NetworkX parses."""

import io
from dataclasses import replace
from typing import Any

from lehr.base.errors import require
from lehr.formats.edge_lists import attribute_weights
from lehr.formats.entries import Entries, between_names
from lehr.formats.request import ReadRequest
from lehr.formats.source import Source
from lehr.formats.tables.cells import as_labels

FORMATS = ("graphml", "gml", "gexf", "pajek", "nodelink")


def read(request: ReadRequest, format: str) -> Entries:
    source = request.source
    with source.blamed(format, Exception):
        graph = _parse(source, format)
    names = {vertex: str(vertex) for vertex in graph}
    if format == "gml" and len({str(label) for _, label in graph.nodes(data="label") if label is not None}) == len(
        graph
    ):
        names = {vertex: str(label) for vertex, label in graph.nodes(data="label")}
    if len({*names.values()}) < len(names):
        raise source.error("two vertices have ids that are spelled alike, such as 1 and '1'")
    if not request.find and any("bias" in attributes for _, attributes in graph.nodes(data=True)):
        raise source.error("the vertices have a 'bias', which a cut has not; save the model with dimod's to_file()")
    edges = list(graph.edges(data=True))
    weights = attribute_weights(request, [graph.graph.get("edge_default", {}) | edge[2] for edge in edges])
    ends = [names[end] for edge in edges for end in edge[:2]]
    entries = between_names(request, lambda _: None, ends, weights, [*names.values()])
    if request.weighs_vertices:
        usual = graph.graph.get("node_default", {}).get("weight")
        given = zip(as_labels([*names.values()]), graph.nodes(data="weight", default=usual), strict=True)
        request.vertex_weights.update((label, weight) for label, (_, weight) in given if weight is not None)
    if request.find or len({edge[:2] for edge in edges}) == len(edges):
        return entries
    request.notes.append("parallel edges added up")
    summed = entries.matrix().tocsr().tocoo()
    return replace(entries, i=summed.row.astype(int), j=summed.col.astype(int), weights=summed.data)


def _parse(source: Source, format: str) -> Any:
    nx = require("networkx", "graphs")
    if format == "nodelink":
        saved = source.json()
        return nx.node_link_graph(saved, edges="links" if "links" in saved else "edges")
    if format == "gml":
        return nx.parse_gml(source.text(names=True), label=None)
    if format == "pajek":
        return nx.parse_pajek(source.text(names=True))
    if source.data.count(b"<graph ") > 1:
        raise source.error("the file holds several graphs; keep one")
    return getattr(nx, f"read_{format}")(io.BytesIO(source.data))
