"""Tracing subjects and statements to the files that they run."""

from __future__ import annotations

import ast
import dataclasses
import os
from collections.abc import Iterable
from typing import Any

from dtypegate.model.file_target import FileTarget
from dtypegate.model.origins import CodeUse, Trace
from dtypegate.model.target import Target
from dtypegate.worker.subjects.import_graph import ImportGraph, home_of, imports_in
from dtypegate.worker.subjects.loaded import subject_named
from dtypegate.worker.timing.loops import Loop


def of_subjects(subjects: list[Any], opaque: list[str]) -> dict[str, Any]:
    """A `Trace` of subjects, each a spec and a name. `opaque` packages are not looked into."""
    loaded = {name: subject_named(spec, name) for spec, name in subjects}
    graph = ImportGraph(opaque)
    uses = {name: _use_of(subject, graph) for name, subject in loaded.items()}
    return dataclasses.asdict(Trace(uses, graph.units_from(uses.values())))


def of_statements(statements: list[str], setup: str, opaque: list[str]) -> dict[str, Any]:
    """Runs the setup, and not the statements."""
    namespace = Loop("pass", setup).namespace
    imported = [*imports_in(ast.parse(setup)), *map(home_of, namespace.values())]
    graph = ImportGraph(opaque)
    uses = {}
    for statement in statements:
        try:
            tree = ast.parse(statement)
        except (SyntaxError, ValueError):  # measuring reports it
            continue
        names = [node.id for node in ast.walk(tree) if isinstance(node, ast.Name)]
        homes = [home_of(namespace[name]) for name in names if name in namespace]
        uses[statement] = _use(graph, [*homes, *imports_in(tree)], imported)
    return dataclasses.asdict(Trace(uses, graph.units_from(uses.values())))


def _use_of(subject: Any, graph: ImportGraph) -> CodeUse:
    spec = getattr(subject, "spec", None)  # a third party's kind may have neither
    references = [getattr(subject, name, None) for name in ("mirror", "dequantize")]
    references += [*getattr(subject, "roundtrip", ()), *getattr(subject, "maps", ())]
    objects = [getattr(each, "obj", None) for each in (subject, *references)]
    texts = [spec.target, spec.mirror, spec.dequantize, *spec.roundtrip, *spec.maps] if spec else []
    texts = [text for text in texts if spec and not FileTarget.of(text, spec)]
    named = [Target.parse(text).module for text in texts if text]
    use = _use(graph, [*named, *map(home_of, objects)], ())
    headers = [os.path.realpath(each) for each in spec.header] if spec else []
    return dataclasses.replace(use, headers=headers)


def _use(graph: ImportGraph, defining: Iterable[str], imported: Iterable[str]) -> CodeUse:
    modules = {name: found for name in defining if (found := graph.locate(name))}
    others = filter(None, map(graph.locate, imported))
    roots = dict.fromkeys(unit for _, unit in (*modules.values(), *others))
    return CodeUse(modules=modules, roots=list(roots))
