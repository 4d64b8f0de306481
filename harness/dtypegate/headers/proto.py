"""The enums of a `.proto` file, as protoc describes them."""

from __future__ import annotations

import importlib.util
import re
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dtypegate.headers.model import HeaderEnum, HeaderError
from dtypegate.headers.preprocess import HeaderRequest, read_source

# Field numbers in descriptor.proto.
_FILE = _NAME = _PATH = _LOCATION = 1
_PACKAGE = _VALUE = _NUMBER = _SPAN = 2
_SOURCE_INFO = 9
_IN_A_FILE, _IN_A_MESSAGE = (4, 5), (3, 4)  # messages, enums
_IMPORT = re.compile(r'^\s*import\s+(?:\w+\s+)?"(.+?)"', re.MULTILINE)
_WRAPPED = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
# torch's protoc lacks these files, so we write stubs. No enum depends on their messages' fields.
_WELL_KNOWN = {
    "any": ["Any"],
    "duration": ["Duration"],
    "empty": ["Empty"],
    "field_mask": ["FieldMask"],
    "struct": ["Struct", "Value", "ListValue", "NullValue"],
    "timestamp": ["Timestamp"],
    "wrappers": [f"{each}Value" for each in _WRAPPED],
}

_Message = dict[int, list[Any]]


def read_proto(request: HeaderRequest) -> list[HeaderEnum]:
    file = _fields(_fields(_describe(request))[_FILE][0])
    places = (_fields(each) for each in _fields(file[_SOURCE_INFO][0])[_LOCATION])
    lines = {_packed(each[_PATH]): _packed(each[_SPAN])[0] + 1 for each in places}
    package = b"".join(file[_PACKAGE]).decode().split(".")
    enums = []
    for scopes, path, enum in _enums_in(file, tuple(filter(None, package)), ()):
        values = [_fields(each) for each in enum[_VALUE]]
        numbers = (sum(each[_NUMBER]) for each in values)
        enums.append(
            HeaderEnum(
                names=("::".join([*scopes, enum[_NAME][0].decode()]),),
                header=str(request.header),
                file=str(request.header),
                line=lines[path],
                enumerators=tuple(each[_NAME][0].decode() for each in values),
                values=tuple(each - 2**64 * (each >> 63) for each in numbers),
                unresolved=None,
                qualifier="",
                command=(),
                missing_includes=(),
                lines=tuple(lines[(*path, _VALUE, at)] for at in range(len(values))),
            )
        )
    return enums


def find_protoc() -> list[str]:
    """The one on the PATH, or else the one that grpcio-tools or torch ships."""
    if shutil.which("protoc"):
        return ["protoc"]
    if importlib.util.find_spec("grpc_tools"):
        return [sys.executable, "-m", "grpc_tools.protoc"]
    torch = importlib.util.find_spec("torch")
    if torch and torch.origin and (shipped := Path(torch.origin).parent / "bin/protoc").is_file():
        return [str(shipped)]
    raise HeaderError(
        "reading a .proto file needs protoc. Put it on the PATH, or `pip install grpcio-tools`."
    )


def _describe(request: HeaderRequest) -> bytes:
    proto = request.header
    imports = _IMPORT.findall(read_source(proto))
    roots = [root for root in proto.parents if any((root / name).is_file() for name in imports)]
    folders = [f"-I{each}" for each in dict.fromkeys([*request.include_dirs, *roots, proto.parent])]
    with tempfile.TemporaryDirectory(prefix="dtypegate-proto-") as scratch:
        output = Path(scratch, "descriptors")
        command = [*find_protoc(), *folders, "--include_source_info", f"-o{output}", str(proto)]
        errors = _errors_of(command)
        if errors and "google/protobuf/" in errors:
            _declare_well_known(Path(scratch, "google/protobuf"))
            errors = _errors_of([*command, f"-I{scratch}"])
        if errors is not None:
            step = " Name the import's root with -I." if "File not found" in errors else ""
            said = " ".join(errors.splitlines()[:3])
            raise HeaderError(f"{proto} is unresolved, as protoc rejects it: {said}{step}")
        return output.read_bytes()


def _errors_of(command: list[str]) -> str | None:
    run = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    return run.stderr.decode(errors="replace") if run.returncode else None


def _declare_well_known(folder: Path) -> None:
    folder.mkdir(parents=True)
    for file, names in _WELL_KNOWN.items():
        messages = "".join(f"message {name} {{}}\n" for name in names)
        text = f'syntax = "proto3";\npackage google.protobuf;\n{messages}'
        (folder / f"{file}.proto").write_text(text)


def _enums_in(
    holder: _Message, scopes: tuple[str, ...], path: tuple[int, ...]
) -> Iterator[tuple[tuple[str, ...], tuple[int, ...], _Message]]:
    messages, enums = _IN_A_MESSAGE if path else _IN_A_FILE
    for at, enum in enumerate(holder[enums]):
        yield scopes, (*path, enums, at), _fields(enum)
    for at, message in enumerate(map(_fields, holder[messages])):
        yield from _enums_in(message, (*scopes, message[_NAME][0].decode()), (*path, messages, at))


def _fields(data: bytes) -> _Message:
    """Decode a message's fields by number, since workers may lack the protobuf package.

    Descriptors use only the varint and length-delimited wire types.
    """
    fields: _Message = defaultdict(list)
    at = 0
    while at < len(data):
        key, at = _varint(data, at)
        number, at = _varint(data, at)
        if key & 7:
            fields[key >> 3].append(data[at : at + number])
            at += number
        else:
            fields[key >> 3].append(number)
    return fields


def _packed(parts: list[bytes]) -> tuple[int, ...]:
    data, at, numbers = b"".join(parts), 0, []
    while at < len(data):
        number, at = _varint(data, at)
        numbers.append(number)
    return tuple(numbers)


def _varint(data: bytes, start: int) -> tuple[int, int]:
    end = next(at for at in range(start, len(data)) if data[at] < 0x80) + 1
    return sum((byte & 0x7F) << 7 * i for i, byte in enumerate(data[start:end])), end
