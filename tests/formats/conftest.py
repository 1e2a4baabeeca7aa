import pytest

import lehr


@pytest.fixture
def read(tmp_path):
    """Save text or bytes under a name, and read that file."""

    def save_and_read(contents, name="problem", **options):
        path = tmp_path / name
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return lehr.read(path, **options)

    return save_and_read
