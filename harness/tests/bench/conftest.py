import textwrap

import pytest

from dtypegate.registry import registry
from dtypegate.worker.interpreter import Interpreter


@pytest.fixture(scope="session")
def version(tmp_path_factory, bare_python):
    """Makes an interpreter that can import the given modules."""

    def make(**modules):
        folder = tmp_path_factory.mktemp("version")
        for name, source in modules.items():
            (folder / f"{name}.py").write_text(textwrap.dedent(source))
        return Interpreter(bare_python, paths=(str(folder),), packages=registry().packages)

    return make
