"""Files as people save them, and errors that name their cause."""

import codecs

import pytest

from dtypegate.headers import HeaderError, compiler, read_enum
from dtypegate.model import limits

CLEAN = (
    '#include "base.h"\n#define TWO \\\n 2\nenum Kind { // note\n A = BASE, /* é */ B = TWO };\n'
)


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.encode("latin-1"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
    ],
    ids=["bom", "crlf", "latin-1", "utf-16"],
)
def test_encodings_and_odd_paths(write, content):
    folder = '-my "типы" 型\\$(x)'
    write("#define BASE 1", f"{folder}/base.h")
    header = write(content, f"{folder}/k ind.h")
    enum = read_enum(header, "Kind")
    assert enum.members == {"A": 1, "B": 2}
    assert (enum.file, enum.line) == (str(header), 4)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "defines no enum named 'Kind'"),
        ("enum Kinds { A };", "Did you mean Kinds"),
        ("enum Kind { A, B", "cut short"),
        ("enum Kind { A }; /* open", "preprocessor rejects it.*unterminated"),
        ("#error use all.h\nenum Kind { A };", "use all.h"),
        ("enum Kind : char { A = 999 };", "unresolved"),
        ("enum Kind : __int128 { A };", "wider than 64 bits"),
        ('#include "/no/such/file.h"\nenum Kind { A };', "includes /no/such/file.h"),
        (bytes(range(256)), "no enum|unresolved"),
    ],
)
def test_a_bad_header(write, content, message):
    with pytest.raises(HeaderError, match=message):
        read_enum(write(content), "Kind")


def test_bad_arguments(write, tmp_path):
    header = write("enum Kind { A };")
    with pytest.raises(HeaderError, match="does not exist"):
        read_enum(tmp_path / "absent.h", "Kind")
    with pytest.raises(HeaderError, match="is not a file"):
        read_enum(tmp_path, "Kind")
    with pytest.raises(HeaderError, match="include folder"):
        read_enum(header, "Kind", include_dirs=[tmp_path / "absent"])
    with pytest.raises(HeaderError, match="NAME=VALUE"):
        read_enum(header, "Kind", defines=["-o x"])


def test_a_missing_compiler(write, monkeypatch, tmp_path):
    header = write("enum Kind { A };")
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(HeaderError, match="'no-such-compiler', named by CXX"):
        read_enum(header, "Kind")
    monkeypatch.delenv("CXX")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(HeaderError, match=r"Install g\+\+"):
        read_enum(header, "Kind")


def test_size_limits(write, monkeypatch):
    with pytest.raises(HeaderError, match="limit of 32 MiB"):
        read_enum(write(b" " * (limits.HEADER_BYTES + 1)), "Kind")
    monkeypatch.setattr(compiler, "MAX_OUTPUT_BYTES", 2**20)
    doubling = "".join(f"#define M{n + 1} M{n} M{n}\n" for n in range(40))
    with pytest.raises(HeaderError, match="expands to more than"):
        read_enum(write(f"#define M0 {'x' * 100}\n{doubling}M40"), "Kind")


def test_an_enum_beyond_the_member_limit_is_refused(write, monkeypatch):
    monkeypatch.setattr(limits, "MEMBERS", 2)
    header = write("enum Kind { A, B, C }; enum Small { D, E };")
    assert read_enum(header, "Small").members == {"D": 0, "E": 1}
    with pytest.raises(HeaderError, match="it has 3 members; the limit is 2"):
        read_enum(header, "Kind")
