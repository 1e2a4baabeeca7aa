import itertools

import pytest

from lehr.run.checkpoints import file as checkpoints


@pytest.fixture
def upgraded(monkeypatch):
    """Every call is as if made by another version of Lehr, so it can read only the summary."""
    versions = itertools.count()
    monkeypatch.setattr(checkpoints, "code_digest", lambda: str(next(versions)))
