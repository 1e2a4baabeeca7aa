import random
import secrets

import pytest


@pytest.fixture(autouse=True)
def repeatable_seeds(request, monkeypatch):
    """The seeds that Lehr draws follow from the test's name, so that the manual's examples repeat without a `seed`."""
    monkeypatch.setattr(secrets, "randbits", random.Random(request.node.nodeid).getrandbits)
