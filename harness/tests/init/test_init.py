import tomllib

import pytest

KIND = "import enum\nclass {}(enum.IntEnum):\n    A, B, C = 0, 1, 2\n"
TRAP = "open('ran', 'w').close()"
FAULTY = """
import enum

class Kind(enum.IntEnum):
    A, B, C = 0, 1, 2
    def __copy__(self):
        if self.name in {raising}:
            raise TypeError("no")
        return Kind.A if self.name in {swapped} else self
"""


@pytest.fixture
def init(project):
    return lambda *arguments: project.run("init", *arguments, "--python", project.python)


def config_of(project):
    return tomllib.loads((project.folder / "pyproject.toml").read_text())["tool"]["dtypegate"]


def test_a_package_is_searched_past_modules_that_fail_and_a_second_run_changes_nothing(
    project, init
):
    files = {
        "__init__.py": "from pkg._types import Kind\nfrom other import Borrowed",
        "_types.py": KIND.format("Kind"),
        "aborts.py": "import os\nos.abort()",
        "exits.py": "raise SystemExit(0)",
        "optional.py": "import not_installed",
        "prints.py": "print('noise')\nimport os\nos.chdir('/')",
        "sub/__init__.py": "",
        "sub/deep.py": "from pkg import Kind\n" + KIND.format("Deep"),
        "spaced/plain.py": KIND.format("Plain"),
        "zafter.py": "import pkg\npkg.sub.deep\n" + KIND.format("Dependent"),
        **dict.fromkeys(["__main__.py", "conftest.py", "tests/__init__.py", "test_a.py"], TRAP),
    }
    for name, text in files.items():
        project.write(f"src/pkg/{name}", text.replace("'ran'", repr(str(project.folder / "ran"))))
    project.write("other.py", KIND.format("Borrowed"))

    done = init("pkg")
    assert done.returncode == 0
    targets = ["pkg.spaced.plain:Plain", "pkg.sub.deep:Deep", "pkg:Kind"]
    assert config_of(project) == {"path": ["src"], "subject": [{"target": t} for t in targets]}
    assert not (project.folder / "ran").exists()
    for name in ("aborts", "exits", "optional", "zafter"):
        assert f"left out pkg.{name}" in done.stdout

    before = (project.folder / "pyproject.toml").read_bytes()
    assert "already has every subject" in init("pkg").stdout
    assert (project.folder / "pyproject.toml").read_bytes() == before


def test_a_fault_of_the_whole_type_stays_waived_when_a_member_is_added(project, init):
    source = "import enum\nKind = enum.IntEnum('Kind', {!r})\nKind.__copy__ = lambda self: None"
    project.write("mylib.py", source.format("A B"))
    assert "Waived 1 failure" in init("mylib", "--baseline", "--suite", "pickle").stdout
    project.write("mylib.py", source.format("A B C"))
    assert project.results()[0] == 0


def test_a_baseline_waives_todays_failures_and_no_others(project, init):
    def verdicts(swapped, raising=()):
        project.write("mylib.py", FAULTY.format(swapped=swapped, raising=raising))
        status, results = project.results()
        failed = [(each["check"], *each["members"]) for each in results if each["status"] == "fail"]
        return status, failed

    project.write("mylib.py", FAULTY.format(swapped=["B"], raising=[]))
    assert init("mylib", "--baseline", "--suite", "pickle").returncode == 0
    before = config_of(project)
    assert "No failure needs a new waiver" in init("--baseline").stdout
    assert config_of(project) == before

    assert verdicts(["B"]) == (0, [])
    assert verdicts(["B", "C"]) == (1, [("pickle.copy", "C")])
    assert ("pickle.copy", "B") in verdicts([], raising=["B"])[1]  # another fault of that member
    assert verdicts([]) == (1, [("run.stale_waiver",)])
    assert "stale waiver" in init("--baseline").stderr


def test_a_baseline_holds_for_names_that_toml_cannot(project, init):
    project.write(
        "mylib.py",
        r"""
        import enum
        Kind = enum.IntEnum("Kind", ["A", 'b"\\\n\x1b', "c\udc80"])
        Kind.__copy__ = lambda self: Kind.A
        """,
    )
    assert init("mylib", "--baseline", "--suite", "pickle").returncode == 0
    status, results = project.results()
    assert status == 0
    assert [len(each["members"]) for each in results if each["status"] == "waived"] == [2]


@pytest.mark.parametrize(
    ("arguments", "config", "complaint"),
    [
        (["absent"], "", "no module named 'absent'"),
        (["json"], "", "no enum-like type"),
        (["mylib:Kind"], "", "takes a package"),
        (["mylib"], "[project\n", "not valid TOML"),
        (["mylib", "--config", "nowhere/gate.toml"], "", "cannot write"),
        (["--baseline"], "", "nothing to check"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(project, init, arguments, config, complaint):
    file = project.write("pyproject.toml", config)
    done = init(*arguments)
    assert (done.returncode, file.read_text()) == (2, config)
    assert complaint in done.stderr


def test_headers_and_quantizers_are_proposed_and_nothing_is_called(project, init):
    project.write(
        "mylib.py",
        f"""
        import enum
        DType = enum.IntEnum("DType", "kByte kFloat32 kBFloat16", start=0)
        def quantize_fp8(x, block=128): {TRAP}
        def to_mxfp4(tensor, rule): {TRAP}
        def dequantize(x): {TRAP}
        def quantize_model(model): {TRAP}
        """,
    )
    project.write("csrc/dtype.h", "enum class DType { kByte, kFloat32, kBFloat16, kNew };")
    project.write("csrc/other.h", "enum Device { kCpu, kByte };")
    project.write("build/dtype.h", "enum class DType { kByte, kFloat32, kBFloat16 };")
    assert "mylib:to_mxfp4 (needs rule)" in init("mylib").stdout
    assert config_of(project)["subject"] == [
        {"target": "mylib:DType", "header": "csrc/dtype.h"},
        {"target": "mylib:quantize_fp8"},
    ]
    assert "already has every subject" in init("mylib").stdout
    assert not (project.folder / "ran").exists()
