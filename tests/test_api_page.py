"""docs/api.md lists every public name, with the signature that it really has."""

import inspect
import re
from pathlib import Path

import pytest

import lehr
import lehr.dimod

DOCS = Path(__file__).parents[1] / "docs"
ROWS = re.findall(
    r"^\| \[`([\w.]+)`\]\((.+?)\)(?:`(\(.*?\))`)? \| (.+) \|$", (DOCS / "api.md").read_text("utf-8"), re.M
)
# Lehr makes these itself, so how they are constructed is no part of the interface.
RETURNED = {"Decryption", "Drawing", "Language", "Progress", "Result", "Samples"}


def public_objects():
    # `__all__` leaves out the estimators, which need an extra.
    objects = {name: getattr(lehr, name) for name in {*lehr.__all__, *lehr._HOMES}}
    return objects | {f"dimod.{name}": getattr(lehr.dimod, name) for name in lehr.dimod.__all__}


def signature_of(name):
    target = public_objects()[name]
    if name in RETURNED or (inspect.isclass(target) and issubclass(target, Exception)):
        return ""
    parameters = [each.replace(annotation=each.empty) for each in inspect.signature(target).parameters.values()]
    return str(inspect.Signature(parameters)).replace("'", '"')


def test_every_public_name_is_listed_once():
    assert sorted(name for name, *_ in ROWS) == sorted(public_objects())


@pytest.mark.parametrize(("name", "link", "signature"), [row[:3] for row in ROWS], ids=[row[0] for row in ROWS])
def test_each_row_has_the_true_signature_and_links_to_a_page_about_it(name, link, signature):
    assert signature == signature_of(name)
    page, _, anchor = link.partition("#")
    text = (DOCS / page).read_text("utf-8")
    assert re.search(rf"\b{name.removeprefix('dimod.')}\b", text)
    headings = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in re.findall(r"^#+ (.*)", text, re.M)]
    assert not anchor or anchor in headings
