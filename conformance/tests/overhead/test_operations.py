"""Every operation is a program that runs as it stands, on every family of enum."""

import pytest

from dtypegate.authoring import SubjectSpec, subjects_of
from dtypegate.commands.bench.listing import operations_of

COMMON = {"member_access", "eq", "hash", "dict_lookup", "pickle"}
ALL = COMMON | {"int", "value", "lookup_by_value"}


def outcomes(**spec):
    """The value of each operation that does not raise."""
    (subject,) = subjects_of(SubjectSpec(**spec).to_json()).values()
    found = {}
    for check, operation in operations_of(subject):
        assert operation.name.startswith(check.id.removeprefix("overhead."))
        names = {}
        exec(operation.setup, names)
        try:
            found[operation.name] = (exec if operation.once else eval)(operation.statement, names)
        except (AttributeError, TypeError):
            continue
    return found


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("http:HTTPStatus", ALL),
        ("re:RegexFlag", ALL),
        ("refquant.native:DType", ALL | {"import"}),
        ("uuid:SafeUUID", ALL - {"int"}),
        ("stat:S_IF*", COMMON | {"int"}),
        ("torch:dtype", COMMON | {"import"}),
    ],
)
def test_the_operations_that_apply_run(target, expected):
    assert outcomes(target=target).keys() == expected


def test_each_operation_does_what_its_name_says():
    import refquant

    found = outcomes(target="refquant:DType", roundtrip=("refquant.native:identity",))
    member = refquant.DType(1)
    for name in ("member_access", "lookup_by_value", "pickle"):
        assert found[name] is member
    assert found["native_call(refquant.native:identity)"] == member
    assert (found["int"], found["value"], found["hash"], found["eq"]) == (1, 1, 1, False)


def test_a_quantizer_gets_the_smallest_input_that_it_takes(tmp_path, monkeypatch):
    (tmp_path / "fussy_quantizer.py").write_text(
        "import torch\n"
        "def quantize(x):\n"
        "    assert x.dtype == torch.bfloat16 and x.shape[1] % 128 == 0\n"
        "    return x.shape\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    found = outcomes(target="fussy_quantizer:quantize", recipe="fp8-block")
    assert found == {"quantize": (16, 128), "import": None}
