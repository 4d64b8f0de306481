"""Finding a package's dtypes, whatever they are made of and wherever they lie."""

import json

import pytest

from dtypegate.config.gather import gather_settings
from dtypegate.engine import walk
from dtypegate.engine.runner import Runner
from dtypegate.model.dtype_names import are_different_dtypes, are_dtypes, is_dtype_alone

ENUM = "import enum\nclass {}(enum.Enum):\n    A, B = 0, 1\n"
VALUE = """
import dataclasses

@dataclasses.dataclass(frozen=True)
class {}:
    bits: int
"""
TRAP = "def trap(*_): open('ran', 'w').close()\n"
PACKAGE = {
    "__init__": ENUM.format("Side") + "from pkg._core import DataType, Lonely_dtype\n",
    "_core": VALUE.format("DataType") + VALUE.format("Lonely_dtype"),
    "types": "from pkg._core import DataType\n"
    + TRAP
    + "def int8(): return DataType(8)\ndef float32(bits=32): return DataType(bits)\n"
    + "def list_(item): trap()\ndef decimal128(digits): trap()\n"
    + "cast_to_int8 = reset = trap\n",
    "unnamed": VALUE.format("_Kind") + "f16, f32 = _Kind(16), _Kind(32)\n",
    "classes": "class ScalarType:\n    __eq__ = lambda a, b: type(a) is type(b)\n"
    + "class Int8(ScalarType): ...\nclass BFloat16(ScalarType): ...\n",
    "parser": TRAP + "integer = boolean = string = trap\n",
    "presets": VALUE.format("QuantConfig") + "FP8, INT8, INT4 = map(QuantConfig, (7, 8, 4))\n",
    "numbers": "DT_FLOAT32, DT_INT8, DT_LIMIT = 0, 1, 9\n",
    "lazy": "class Absent(type):\n    def __getattr__(cls, name): raise ImportError\n"
    + "class Model(metaclass=Absent): ...\n",
    "deep/er/modes": ENUM.format("Mode"),
    "aborts/__init__": "import os\nos.abort()",
    "aborts/below": "",
    "needs": "import not_installed",
    "_hidden": "open('ran', 'w')",
    "run_example": "open('ran', 'w')",
}


def write(project, files):
    for name, text in files.items():
        project.write(f"pkg/{name}.py", text)


def loaded(project, *targets, **options):
    with Runner(gather_settings(targets, python=project.python, **options)) as runner:
        members = {name: list(each.member_names) for name, each in runner.subjects.items()}
        left_out = {
            name: each.cause.partition(":")[0] for each in runner.left_out for name in each.members
        }
        return members, left_out, [each.message for each in runner.load_errors]


def test_dtypes_come_first_and_all_else_is_accounted_for(project):
    write(project, PACKAGE)
    members, left_out, errors = loaded(project, "pkg")
    assert list(members.items()) == [
        ("pkg:DataType", ["int8", "float32"]),
        ("pkg.classes:ScalarType", ["Int8", "BFloat16"]),
        ("pkg.unnamed:*", ["f16", "f32"]),
        ("pkg:Side", ["A", "B"]),
        ("pkg.deep.er.modes:Mode", ["A", "B"]),
    ]
    assert left_out == {
        "pkg:Lonely_dtype": "no-values",
        "pkg.types.list_": "parametric",
        "pkg.types.decimal128": "parametric",
        "pkg.presets:QuantConfig": "presets",
        "pkg.numbers:*": "bare",
        "pkg.aborts": "does-not-import",
        "pkg.needs": "does-not-import",
    }
    assert not errors
    assert not (project.folder / "ran").exists()

    named, _, _ = loaded(project, "pkg.presets:QuantConfig", "pkg.numbers:*")
    assert list(named.values()) == [["FP8", "INT8", "INT4"], ["DT_FLOAT32", "DT_INT8"]]


@pytest.mark.parametrize(
    ("source", "found", "named"),
    [
        ("class dtypes:\n    int8, int16 = Tag(8), Tag(16)", "pkg:Tag", "pkg:dtypes"),
        (
            "class DTypes:\n    int8, int16 = Tag(8), Tag(16)\ndtypes = DTypes()",
            "pkg:Tag",
            "pkg:DTypes",
        ),
        ("class Types:\n    int8, int16 = lambda: Tag(8), lambda: Tag(16)", "pkg:Tag", "pkg:Types"),
        (
            "import types\ndtypes = types.SimpleNamespace(int8=Tag(8), int16=Tag(16))\ndel Tag",
            "pkg:dtypes",
            "pkg:dtypes",
        ),
    ],
)
def test_dtypes_that_a_namespace_holds_are_found_once(project, source, found, named):
    write(project, {"__init__": VALUE.format("Tag") + source})
    assert loaded(project, "pkg")[0] == {found: ["int8", "int16"]}
    assert loaded(project, named)[0] == {named: ["int8", "int16"]}


EXPORTED = {
    "_core/__init__": "from . import codes, kinds, unlisted\n",
    "_core/codes": ENUM.format("Code") + ENUM.format("Shared") + "from . import inner\n",
    "_core/inner": "DT_FLOAT32, DT_INT8 = 0, 1\n",
    "_core/kinds": ENUM.format("Kind"),
    "_core/unlisted": ENUM.format("Unlisted"),
    "kinds_again": "from pkg._core.kinds import Kind\n__all__ = ['Kind']",
    "helper": "from pkg._core import unlisted\n",
    "__init__": "from ._core import codes, kinds, unlisted\nfrom ._core.codes import Shared\n"
    "__all__ = ['Shared', 'codes', 'kinds']",
}


def test_a_private_module_that_is_exported_is_searched_and_renames_nothing(project):
    write(project, EXPORTED)
    assert loaded(project, "pkg")[0].keys() == {
        "pkg:Shared",
        "pkg:codes.Code",
        "pkg:codes.inner.*",
        "pkg.kinds_again:Kind",
    }


@pytest.mark.parametrize("target", ["pkg.codes:Code", "pkg:codes"])
def test_an_exported_module_gets_the_spelling_that_works(project, target):
    write(project, EXPORTED)
    (error,) = loaded(project, target, "pkg:Shared")[2]
    assert "pkg:codes.Name" in error


def test_only_a_module_has_unnamed_dtypes(project):
    write(project, EXPORTED)
    (error,) = loaded(project, "pkg:Shared.*", "pkg:Shared")[2]
    assert "pkg:Shared is not a module" in error


def test_a_function_beside_dtype_classes_is_no_parametric_dtype(project):
    more = "class List(ScalarType):\n    def __init__(self, item): ...\ndef date(year): ...\n"
    write(project, {"__init__": PACKAGE["classes"] + more})
    assert loaded(project, "pkg")[1] == {"pkg.List": "parametric"}


def test_a_dtype_class_that_no_member_stands_for_is_said(project):
    more = "class Signed(ScalarType): ...\nclass Int16(Signed): ...\nclass Point(ScalarType): ...\n"
    write(project, {"__init__": PACKAGE["classes"] + more + "class Other: ...\n"})
    assert loaded(project, "pkg")[1] == {"pkg.Point": "unsampled"}


@pytest.mark.parametrize(("third", "is_schema"), [("MapType", True), ("MimeType", False)])
def test_the_types_of_a_schema_are_said_though_none_names_a_number(project, third, is_schema):
    names = ["PrimitiveType", "ListType", third]
    write(project, {"__init__": ENUM.format("Side") + "".join(map(VALUE.format, names))})
    left_out = {f"pkg:{name}": "schema" for name in names if is_schema}
    assert loaded(project, "pkg")[:2] == ({"pkg:Side": ["A", "B"]}, left_out)


@pytest.mark.parametrize(("owner", "is_own"), [("pkg", True), ("other", False)])
def test_a_native_module_outside_site_packages_belongs_to_its_distribution(project, owner, is_own):
    native = "__file__ = __file__.replace('.py', '.so')\n" + VALUE.format("Tag")
    project.write("core.py", native + "Tag.int8, Tag.int16 = Tag(8), Tag(16)\n")
    write(project, {"__init__": ENUM.format("Side"), "io": "from core import Tag"})
    records = {"pkg": "pkg/__init__.py,,\n", "other": ""}
    records[owner] += "core.so,,\n"
    for name, record in records.items():
        project.write(f"{name}-1.dist-info/METADATA", f"Name: {name}\nVersion: 1\n")
        project.write(f"{name}-1.dist-info/RECORD", record)
    assert ("pkg.io:Tag" in loaded(project, "pkg")[0]) is is_own


def test_a_class_that_claims_builtins_is_found_and_pythons_own_are_not(project):
    claims = "class {0}:\n    __module__ = 'builtins'\n{0}.{1}, {0}.{2} = {0}(), {0}()\n"
    source = claims.format("Mode", "FAST", "SLOW") + VALUE.format("Tag")
    source += "Tag.__module__ = 'builtins'\nint8, int16 = Tag(8), Tag(16)\n"
    source += "float16, float32, Text, Span = range(16), range(32), str, range\n"
    write(project, {"__init__": source})
    assert loaded(project, "pkg")[0] == {"pkg:Tag": ["int8", "int16"], "pkg:Mode": ["FAST", "SLOW"]}


def test_one_factory_without_arguments_shows_the_type_of_the_others(project):
    factories = "def Bool(): return Type(1)\nInt = UInt = Float = lambda bits: Type(bits)\n"
    write(project, {"__init__": ENUM.format("Side") + VALUE.format("Type") + factories})
    members, left_out, _ = loaded(project, "pkg")
    assert list(members.items()) == [("pkg:Type", ["Bool"]), ("pkg:Side", ["A", "B"])]
    assert left_out == dict.fromkeys(["pkg.Int", "pkg.UInt", "pkg.Float"], "parametric")


@pytest.mark.parametrize(
    "lone",
    [
        "def duration(): return Expr(1)",
        "def Bool(): return Expr(1)\nExpr.__eq__ = lambda self, other: Expr(0)",
    ],
)
def test_one_function_that_makes_an_expression_shows_no_type(project, lone):
    casts = "\nInt8 = Int16 = lambda value: Expr(value)\n"
    write(project, {"__init__": ENUM.format("Side") + VALUE.format("Expr") + lone + casts})
    assert list(loaded(project, "pkg")[0]) == ["pkg:Side"]


def test_factories_that_give_no_value_are_said_to_be_left_out(project):
    factories = "class Schema: ...\ndef int8(): return Schema()\ndef int16(): return Schema()\n"
    write(project, {"__init__": ENUM.format("Side") + factories})
    assert loaded(project, "pkg")[1] == {"pkg:int8": "factories", "pkg:int16": "factories"}


def test_switches_that_name_dtypes_are_no_dtypes(project):
    switch = "class Var:\n    __eq__ = lambda self, other: NotImplemented\n"
    switches = "FLOAT16, ALLOW_TF32, DEFAULT_INT, USE_FP8, USE_BF16 = (Var() for _ in range(5))\n"
    write(project, {"__init__": ENUM.format("Side") + switch + switches})
    assert list(loaded(project, "pkg")[0]) == ["pkg:Side"]


def test_side_enums_alone_are_said_to_be_no_dtype(project):
    private = VALUE.format("Tag") + "int8, int16 = Tag(8), Tag(16)\n"
    write(project, {"__init__": ENUM.format("Side") + "import pkg._t", "_t": private, "ops": ""})
    done = project.run("check", "pkg", "--suite", "pickle")
    assert done.returncode == 0
    assert "left out pkg._t:Tag" in done.stdout
    assert "none of the types found has the names of dtypes" in done.stdout


def test_modules_beyond_the_limit_are_named_and_a_likely_one_is_not_among_them(
    project, monkeypatch
):
    monkeypatch.setattr(walk, "MOST_MODULES", 1)
    write(project, {"__init__": "", "alpha": ENUM.format("A"), "dtypes": ENUM.format("Kind")})
    members, left_out, _ = loaded(project, "pkg")
    assert (list(members), left_out) == (["pkg.dtypes:Kind"], {"pkg.alpha": "too-many-modules"})


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ("int9()", "int8"),
        ("int8(1)", "raises TypeError"),
        ("3", "is of type int"),
    ],
)
def test_a_bad_value_is_an_error(project, value, complaint):
    write(project, {name: PACKAGE[name] for name in ("__init__", "_core", "types")})
    members, _, (error,) = loaded(project, "pkg.types:DataType", values=[value])
    assert not members
    assert complaint in error


@pytest.mark.parametrize("arguments", [["int8("], ["x", "--mirror", "mylib:Kind"]])
def test_values_that_cannot_be_meant_are_refused(project, arguments):
    done = project.run("check", "mylib:Kind", "--value", *arguments)
    assert done.returncode == 2
    assert "value" in done.stderr


def test_a_snapshot_never_makes_its_values(project):
    options = ["--suite", "members", "--python", project.python]
    project.run("snapshot", "mylib:Kind", "--value", "Kind(0)", "-o", "s.json", *options)
    file = project.folder / "s.json"
    snapshot = json.loads(file.read_text())
    snapshot["declared"][0]["values"] = ["open('ran', 'w')"]
    file.write_text(json.dumps(snapshot))
    done = project.run("diff", "s.json", ".", *options)
    assert done.returncode == 2
    assert "a snapshot is not trusted to run those" in done.stderr
    assert not (project.folder / "ran").exists()


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("float32 int8", True),
        ("kBFloat16 kFloat8E4M3", True),
        ("kNVTEFloat32 kNVTEInt64", True),
        ("CV_8U CV_32F", True),
        ("CUDA_R_16F CUDA_R_32F", True),
        ("BIGINT DOUBLE BOOLEAN", True),
        ("IntegerType LongType FloatType", True),
        ("INT FLOAT BOOL STRING", False),
        ("f1 f2 i0", False),
        ("FLOAT16 CACHE_INT8", False),
        ("ENABLE_FP8 ENABLE_FP4", False),
        ("INT8_MAX INT16_MAX", False),
    ],
)
def test_the_vocabulary(names, expected):
    assert are_dtypes(names.split()) == expected


def test_names_tell_an_alias_from_another_dtype():
    assert not are_different_dtypes("NATIVE_INT32", "STD_I32LE")
    assert not are_different_dtypes("half", "float16")
    for pair in ("int32 float32", "int8 uint8", "fp16 bf16", "float8_e4m3fn float8_e5m2"):
        assert are_different_dtypes(*pair.split())
    assert is_dtype_alone("Int8Type")
    assert not is_dtype_alone("to_int8")
