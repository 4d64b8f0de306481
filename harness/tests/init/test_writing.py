import codecs
import tomllib

import pytest

from dtypegate.commands.init.writing import add_to_config
from dtypegate.files import read_text
from dtypegate.model.errors import UsageError

SUBJECT = {"target": "lib:Größe", "mirror": "lib._C:Kind"}
WAIVER = {"members": [f'a "long" \\ name {n}' for n in range(9)], "reason": "型"}
PROJECT = "# mine\n[project]\nname   =  'lib'  # aligned\n\n[tool.ruff]\nx = [\n  nan,\n]\n"
OWN = "[tool.dtypegate]\njobs = 1 # few\n"
OLD = "target = 'old'"


def table_in(file):
    return tomllib.loads(read_text(file, "config", 2**20))["tool"]["dtypegate"]


def keeps(before, after):
    remaining = iter(after)
    return all(byte in remaining for byte in before)


@pytest.mark.parametrize(
    "before",
    [
        b"",
        PROJECT.encode(),
        PROJECT.rstrip().encode() + b" # no line end",
        PROJECT.replace("\n", "\r\n").encode(),
        codecs.BOM_UTF8 + PROJECT.encode(),
        "# Größe\n".encode("latin-1") + PROJECT.encode(),
        PROJECT.encode("utf-16"),
        codecs.BOM_UTF16_BE + PROJECT.encode("utf-16-be"),
        (OWN + PROJECT).encode(),
    ],
)
def test_the_file_only_grows_at_its_end(tmp_path, before):
    (file := tmp_path / "pyproject.toml").write_bytes(before)
    add_to_config(file, {"subject": [SUBJECT], "waiver": [WAIVER]})
    after = file.read_bytes()
    assert after.startswith(before)
    assert (table_in(file)["subject"], table_in(file)["waiver"]) == ([SUBJECT], [WAIVER])
    assert after.count(b"\r\n") == (after.count(b"\n") if b"\r" in before else 0)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "own",
    [
        f"{OWN}path = ['lib']\n\n[[tool.dtypegate.subject]]\n{OLD}\n",
        f"{OWN}path = 'lib'\nsubject = [{{{OLD}}}]\n",
        f"{OWN}path = [\n  'lib', # why\n]\nsubject = [\n  # first\n  {{{OLD}}},\n]\n",
        f"{OWN}path = ['lib']\nsubject = {{{OLD}}}\n",
        f"[tool]\ndtypegate = {{path = ['lib'], subject = [{{{OLD}}}]}}\n",
        f"tool.dtypegate.path = ['lib']\ntool.dtypegate.subject = [{{{OLD}}}]\n",
    ],
)
def test_an_existing_table_is_extended_however_it_is_written(tmp_path, own, line_end):
    before = (own + PROJECT).replace("\n", line_end).encode() + b"# \xf6"
    (file := tmp_path / "pyproject.toml").write_bytes(before)
    add_to_config(file, {"path": ["src"], "subject": [SUBJECT], "waiver": [WAIVER]})
    table = table_in(file)
    assert table["path"] == ["lib", "src"]
    assert (table["subject"], table["waiver"]) == ([{"target": "old"}, SUBJECT], [WAIVER])
    assert keeps(before, file.read_bytes())


def test_a_file_that_would_have_to_be_rewritten_is_left_alone(tmp_path):
    before = f"{OWN}[tool.dtypegate.subject]\n{OLD}\n"
    (file := tmp_path / "pyproject.toml").write_text(before)
    with pytest.raises(UsageError, match=r"(?s)unchanged.*lib\._C:Kind"):
        add_to_config(file, {"path": ["src"], "subject": [SUBJECT]})
    assert file.read_text() == before


def test_a_link_and_its_targets_mode_are_kept(tmp_path):
    (real := tmp_path / "real.toml").write_text(PROJECT)
    real.chmod(0o640)
    (link := tmp_path / "pyproject.toml").symlink_to(real)
    add_to_config(link, {"subject": [SUBJECT]})
    assert table_in(real) == {"subject": [SUBJECT]}
    assert real.stat().st_mode & 0o777 == 0o640
    assert sorted(tmp_path.iterdir()) == [link, real]
