"""An import-linter contract: its own kinds cannot tell the standard library from a dependency."""

import sys

from importlinter import Contract, ContractCheck, fields, output
from importlinter.application import contract_utils


class StandardLibraryOnly(Contract):
    """`source_modules` import nothing but each other, `may_import` and the standard library."""

    source_modules = fields.ListField(subfield=fields.StringField())
    may_import = fields.ListField(subfield=fields.StringField(), default=[])
    ignored_imports = fields.SetField(subfield=fields.ImportExpressionField(), required=False)

    def check(self, graph, verbose):
        contract_utils.remove_ignored_imports(
            graph, self.ignored_imports, contract_utils.AlertLevel.ERROR
        )

        def within(module, packages):
            return any(f"{module}.".startswith(f"{package}.") for package in packages)

        allowed = [*self.source_modules, *self.may_import, *sys.stdlib_module_names]
        strays = [
            f"{module} -> {imported}"
            for module in sorted(graph.modules)
            if within(module, self.source_modules)
            for imported in sorted(graph.find_modules_directly_imported_by(module))
            if not within(imported, allowed)
        ]
        return ContractCheck(kept=not strays, metadata={"strays": strays})

    def render_broken_contract(self, check):
        for stray in check.metadata["strays"]:
            output.print_error(stray)
