import shutil

import pytest


@pytest.fixture(autouse=True)
def needs_a_compiler():
    if not shutil.which("c++"):
        pytest.skip("no C++ compiler")


@pytest.fixture
def write(tmp_path):
    """Save a file under the test's folder, and return its path."""

    def save(content, name="types.h"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save
