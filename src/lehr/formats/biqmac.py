"""The Biq Mac Library's `.sparse` files: OR-Library's layout, to be minimised."""

from lehr.binary.problems import Qubo
from lehr.formats import orlib
from lehr.formats.request import Request


def read(request: Request) -> Qubo:
    return orlib.read(request, maximize=False)
