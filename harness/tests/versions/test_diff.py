import dataclasses

import pytest

from dtypegate.commands.versions.regressions import regressions
from dtypegate.model.results import Result, Status

UNEQUAL = "Kind.__hash__ = lambda self: 7 + self.value"
COMPARE = ("diff", "old", "new")


def sides(shop, old, new):
    shop.write("old/mylib.py", old)
    shop.write("new/mylib.py", new)


def test_a_fault_is_a_failure_only_where_it_is_new(shop):
    sides(shop, shop.enum("A B"), shop.enum("A B C", UNEQUAL))
    status, report = shop.report(*COMPARE, "mylib")
    failures = [each for each in report["results"] if each["status"] == "fail"]
    assert (status, {each["suite"] for each in failures}) == (1, {"equality"})
    assert [report["environment"][side]["source"] for side in ("old", "new")] == ["old", "new"]
    assert report["environment"]["python"] == report["environment"]["new"]["python"]

    status, faults = shop.faults("diff", "new", "new", "mylib", "--suite", "equality")
    assert (status, faults) == (0, {each["check"]: "warn" for each in failures})
    shop.write("old/mylib.py", shop.enum("A B", UNEQUAL))
    wider = shop.run(*COMPARE, "mylib", "--suite", "equality")
    assert (wider.returncode, "but in only 2 members" in wider.stdout) == (0, True)
    assert (
        shop.run("diff", "new", "new", "mylib", "--suite", "equality", "--strict").returncode == 1
    )


def test_a_configs_suites_leave_members_in_and_its_waivers_apply(shop):
    sides(shop, shop.enum("A B C"), shop.enum("A B"))
    config = '[tool.dtypegate]\nsuites = ["equality"]\nsubject = [{target = "mylib:Kind"}]\n'
    shop.write("pyproject.toml", config)
    assert shop.faults(*COMPARE) == (1, {"members.removed": "fail"})
    waiver = '{check = "members.removed", subject = "mylib", members = ["C"], reason = "Unused."}'
    shop.write("pyproject.toml", f"{config}waiver = [{waiver}]")
    assert shop.faults(*COMPARE) == (0, {"members.removed": "waived"})


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (None, "", (1, {"members.types": "fail"})),
        (None, "import os; os.abort()", (1, {"members.types": "fail"})),
        ("", None, (0, {})),
        ("raise ValueError", None, (2, {"run.load": "error"})),
        ("", "", (2, {"run.load": "error"})),
    ],
)
def test_a_subject_that_one_side_lacks(shop, old, new, expected):
    sides(shop, *(shop.enum("A B") if text is None else text for text in (old, new)))
    assert shop.faults(*COMPARE, "mylib:Kind", "--suite", "members") == expected


def test_only_new_must_have_the_mirror(shop):
    sides(shop, shop.enum("A B"), shop.enum("A B", "Twin = Kind"))
    arguments = ("mylib:Kind", "--mirror", "mylib:Twin", "--suite", "members")
    assert shop.faults(*COMPARE, *arguments) == (0, {})
    assert shop.faults("diff", "new", "old", *arguments) == (2, {"run.load": "error"})


def test_the_working_tree_is_never_compared_with_itself(shop):
    shop.commit({"README": ""})
    shop.commit({"mylib.py": shop.enum("A B")})
    shop.write("mylib.py", shop.enum("B A"))
    only = ("mylib:Kind", "--suite", "members")
    for new in (".", f"python:{shop.project.python}"):
        assert shop.faults("diff", "git:HEAD", new, *only) == (1, {"members.renumbered": "fail"})
    assert shop.faults("diff", "git:HEAD~1", ".", *only) == (2, {"run.load": "error"})
    for folder in ("old", "new"):
        shop.write(f"{folder}/other.py", "")
    for done in (shop.run(*COMPARE, *only), shop.run("bench", "old", "new", "mylib:Kind")):
        assert (done.returncode, "compared with itself" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("old", "new"), "nothing to check"),
        (("old", "new", "mylib", "--suite", "overhead"), "dtypegate bench"),
        (("old", "new", "mylib", "--suite", "numba"), "numba is not installed"),
        (("old", "mylib==9", "mylib"), "mylib==9 does not install"),
        (("old/pkg", "new/pkg", "pkg"), "not the package itself"),
        (("old/mylib.py", "new", "mylib"), "is not a snapshot"),
    ],
)
def test_bad_input(shop, arguments, said):
    sides(shop, shop.enum("A B"), shop.enum("A B"))
    for side in ("old", "new"):
        shop.write(f"{side}/pkg/__init__.py", "")
    done = shop.run("diff", *arguments)
    assert (done.returncode, said in done.text) == (2, True), done.text


@dataclasses.dataclass
class FixedSide:
    status: str
    cause: str = "stale"
    upstream: str | None = None
    torch: str = "2.13"

    @property
    def description(self):
        return {"packages": {"torch": self.torch}}

    def verdicts(self, keys, on_progress):
        fields = {"status": Status(self.status), "cause": self.cause, "upstream": self.upstream}
        return {k: [Result(subject=k[0], check=k[1], suite="compile", **fields)] for k in keys}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (FixedSide("fail"), FixedSide("pass"), "pass"),
        (FixedSide("warn"), FixedSide("fail"), "fail"),
        (FixedSide("fail", cause="another"), FixedSide("fail"), "fail"),
        (FixedSide("fail", "in /a/lib/x.py"), FixedSide("fail", "in /b/c/x.py"), "warn"),
        (FixedSide("error"), FixedSide("fail"), "warn"),
        (FixedSide("pass"), FixedSide("warn", upstream="torch"), "warn"),
        (FixedSide("pass", torch="2.11"), FixedSide("warn", upstream="torch"), "fail"),
    ],
)
def test_severity(old, new, expected):
    (result,) = regressions(old, new, [("mylib:Kind", "compile.table_key")], None)
    assert result.status == expected


def mispickles(shop, names, wrong):
    sent = f"Kind['Z'].value if self.name in {wrong!r} else self.value"
    return shop.enum(names, f"Kind.__reduce_ex__ = lambda self, protocol: (Kind, ({sent},))")


@pytest.mark.parametrize("source", ["old", "old.json"])
def test_a_fault_fails_for_the_members_that_it_reaches_anew(shop, source):
    shop.write("old/mylib.py", mispickles(shop, "Z A B C", "A"))
    shop.run("snapshot", "mylib", "--path", "old", "--suite", "pickle", "-o", "old.json")

    def verdicts(names, wrong):
        shop.write("new/mylib.py", mispickles(shop, names, wrong))
        results = shop.report("diff", source, "new", "mylib", "--suite", "pickle")[1]["results"]
        return {r["status"]: r["members"] for r in results if r["check"] == "pickle.roundtrip"}

    assert verdicts("Z A B C", "ABC") == {"fail": ["B", "C"], "warn": ["A"]}
    assert verdicts("Z A B C", "B") == {"fail": ["B"]}
    assert verdicts("Z A B C D", "AD") == {"warn": ["A", "D"]}


def test_what_is_left_of_a_list_is_not_new_but_another_name_is(shop):
    def verdicts(names):
        native = "Native = enum.IntEnum('Native', 'A B C D', start=0)"
        sides(shop, shop.enum("A B", native), shop.enum(names, native.replace("D", "D E")))
        report = shop.report(*COMPARE, "mylib:Kind", "--mirror", "mylib:Native", "--suite", "sync")
        return {r["status"]: r["members"] for r in report[1]["results"] if r["members"]}

    assert verdicts({"A": 0, "B": 1, "C": 2, "E": 4}) == {"warn": ["D"]}
    assert verdicts("A B C") == {"fail": ["E"], "warn": ["D"]}
