"""The `compile` suite: enums and quantizers under `torch.compile(fullgraph=True)`."""

from dtypegate.authoring import Suite
from dtypegate_suites.suites.compile import dynamo, enums, fakes, quantizers

SUITE = Suite(
    "compile",
    "Code that uses the subject compiles under `torch.compile` into one graph, once, and agrees "
    "with eager.",
    [
        dynamo.requiring_dynamo(check)
        for check in (*quantizers.CHECKS, *fakes.CHECKS, *enums.CHECKS)
    ],
)
