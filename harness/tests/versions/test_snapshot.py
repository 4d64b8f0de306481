import json
from pathlib import Path

import pytest

from dtypegate.commands.versions import snapshot_file
from dtypegate.model import limits
from dtypegate.model.errors import UsageError
from dtypegate.model.spec import SubjectSpec

# Written by the first release. Every later one must read it, so never write it again.
FORMAT_1 = Path(__file__).with_name("format-1.json")
UNEQUAL = "Kind.__hash__ = lambda self: 7 + self.value"


def test_is_the_same_wherever_it_is_taken(shop):
    for folder in ("here", "elsewhere"):
        shop.write(f"{folder}/mylib.py", shop.enum("A B", UNEQUAL))
        assert (
            shop.run("snapshot", "mylib", "--path", folder, "-o", f"{folder}.json").returncode == 0
        )
    text = Path("here.json").read_text()
    assert text == Path("elsewhere.json").read_text()
    assert str(Path.cwd()) not in text
    for sides in (("here.json", "here"), ("here", "here.json"), ("here.json", "elsewhere.json")):
        status, faults = shop.faults("diff", *sides)
        assert (status, set(faults.values())) == (0, {"warn"})


def test_takes_the_shared_options(shop):
    done = shop.run("snapshot", "http:HTTPMethod", "--suite=members", "--format=json", "--strict")
    assert list(json.loads(done.stdout)["subjects"]) == ["http:HTTPMethod"]
    assert "always JSON" in shop.run("snapshot", "http:HTTPMethod", "--format=html").stderr


def test_format_1_still_finds_changes(shop):
    shop.write("mylib.py", shop.enum("A B C"))
    assert shop.faults("diff", FORMAT_1, ".") == (0, {})
    shop.write("mylib.py", shop.enum("A X B C", UNEQUAL))
    status, faults = shop.faults("diff", FORMAT_1, ".", "mylib:Kind")
    assert status == 1
    assert faults.keys() >= {"members.renumbered", "pickle.old_pickles", "equality.foreign"}


def test_whole_numbers_may_be_written_with_a_point(tmp_path):
    file = tmp_path / "saved.json"
    file.write_text(json.dumps(json.loads(FORMAT_1.read_text(), parse_int=float)))
    assert repr(snapshot_file.read(file)) == repr(snapshot_file.read(FORMAT_1))


def test_a_kernel_keeps_its_op(tmp_path):
    spec = SubjectSpec(target="mylib:matmul", op="gemm", recipe="mxfp8", recipe_b="mxfp4")
    subject = snapshot_file.StoredSubject(kind="quantizer", declared=spec.label)
    taken = snapshot_file.Snapshot(python="3.11", declared=(spec,), subjects={spec.label: subject})
    (file := tmp_path / "kernel.json").write_text(snapshot_file.dumps(taken))
    assert snapshot_file.read(file).declared == (spec,)


def test_a_subject_that_does_not_load_keeps_the_old_file(shop):
    kept = shop.write("kept.json", "as it was")
    done = shop.run("snapshot", "http:HTTPStatus", "mylib:Kind", "-o", "kept.json")
    assert (done.returncode, kept.read_text()) == (2, "as it was")


def test_a_call_in_a_snapshot_is_not_made(shop):
    shop.write("mylib.py", shop.enum("A B C", "def mark(name): open(name, 'w')"))
    document = json.loads(FORMAT_1.read_text())
    document["declared"].append({"target": "mylib:mark('marked')"})
    shop.write("edited.json", json.dumps(document))
    assert shop.faults("diff", "edited.json", ".", "--suite", "members") == (
        0,
        {"run.load": "warn"},
    )
    assert not Path("marked").exists()


def test_a_damaged_record_is_an_error(shop):
    shop.write("mylib.py", shop.enum("A B C"))
    shop.write("edited.json", FORMAT_1.read_text().replace('"values"', '"other"'))
    assert shop.run("diff", "edited.json", ".", "--suite", "members").returncode == 2


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: "", "cut short"),
        (lambda text: "[" * 100_000, "is not a snapshot"),
        (lambda text: '{"schema": 1, "results": []}', "is not a snapshot"),
        (lambda text: text.replace('"schema": 1', '"schema": 2'), "newer format 2"),
        (lambda text: text.replace('"kind": "enum"', '"kind": 3'), "is damaged"),
        (lambda text: text + " " * limits.MIB, "larger than the limit"),
    ],
)
def test_bad_files(tmp_path, monkeypatch, edit, said):
    monkeypatch.setattr(limits, "SNAPSHOT_BYTES", limits.MIB)
    (file := tmp_path / "bad.json").write_text(edit(FORMAT_1.read_text()))
    with pytest.raises(UsageError, match=said):
        snapshot_file.read(file)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_editors_save_them(tmp_path, encoding):
    (file := tmp_path / "größe 型.json").write_text(FORMAT_1.read_text(), encoding, newline="\r\n")
    assert snapshot_file.read(file) == snapshot_file.read(FORMAT_1)
