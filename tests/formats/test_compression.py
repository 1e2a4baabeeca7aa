"""Files compressed with gzip, xz or bzip2."""

import bz2
import gzip
import lzma

import pytest
from click.testing import CliRunner

import lehr
from lehr.cli import main
from lehr.formats import source

pytestmark = pytest.mark.parametrize(
    ("kind", "suffix", "pack"),
    [("gzip", ".gz", gzip.compress), ("xz", ".XZ", lzma.compress), ("bzip2", ".bz2", bz2.compress)],
)
GRAPH = b"2 1\n1 2 3\n"


def test_the_extension_inside_names_the_format(read, kind, suffix, pack):
    assert read(pack(b"4 1 0\n"), f"soft.wcnf{suffix}").evaluate([0]) == 4
    assert isinstance(read(pack(GRAPH), f"pair.sparse{suffix}"), lehr.Qubo)


def test_several_streams_on_standard_input(kind, suffix, pack):
    result = CliRunner().invoke(main, ["solve", "-", "--json"], input=pack(GRAPH[:4]) + pack(GRAPH[4:]))
    assert '"value": 3' in result.stdout


def test_damage_is_named(read, kind, suffix, pack):
    packed = pack(GRAPH * 50)
    for damaged in packed[:-5], packed[:20] + bytes(8) + packed[28:]:
        with pytest.raises(lehr.InputError, match=f"the {kind} data is damaged"):
            read(damaged)


def test_the_limit_is_on_the_contents(read, monkeypatch, kind, suffix, pack):
    monkeypatch.setattr(source, "MAX_BYTES", 5000)
    monkeypatch.setattr(source, "_UNMEASURED_BYTES", 1000)
    assert read(pack(GRAPH.ljust(5000))).evaluate([0, 1]) == 3
    with pytest.raises(lehr.InputError, match="limit of 5,000 bytes"):
        read(pack(GRAPH.ljust(5001)))
