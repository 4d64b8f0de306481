from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


def test_each_package_imports_only_what_the_architecture_allows(monkeypatch):
    cli = pytest.importorskip("importlinter.cli")
    monkeypatch.chdir(ROOT)
    assert cli.lint_imports(no_cache=True) == 0


@pytest.mark.parametrize("stray", ["rich", "dtypegate.registry"])
def test_a_stray_import_in_a_worker_breaks_its_contract(stray, monkeypatch):
    grimp = pytest.importorskip("grimp")
    monkeypatch.syspath_prepend(ROOT)
    from harness.tests.project.contracts import StandardLibraryOnly

    options = {"source_modules": ["dtypegate.worker"], "may_import": ["dtypegate.model"]}
    graph = grimp.ImportGraph()
    for imported in ("json", "dtypegate.model.spec", "dtypegate.worker.server", stray):
        graph.add_import(importer="dtypegate.worker.tasks", imported=imported)
    check = StandardLibraryOnly("worker", {}, options).check(graph, verbose=False)
    assert (check.kept, check.metadata["strays"]) == (False, [f"dtypegate.worker.tasks -> {stray}"])
