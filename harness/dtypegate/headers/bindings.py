"""Finding the `.value("name", Enum::name)` lists of pybind11 and nanobind."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from dtypegate.headers.code import Code
from dtypegate.headers.preprocess import make_request
from dtypegate.headers.tokens import Place, is_name

_BINDERS = ("enum_", "native_enum")
_BINDS = re.compile(rf"\b({'|'.join(_BINDERS)})\s*<")
_PLAIN_STRING = re.compile(r'(?:u8)?"([^\\]*)"')
_STATEMENT_ENDS = (";", "{", "}")


@dataclass(frozen=True)
class BoundValue:
    name: str
    #: The words of the C++ expression.
    words: tuple[str, ...]
    place: Place


@dataclass
class Binding:
    #: Its name in Python.
    name: str
    #: The C++ type as written, and with any local alias followed.
    spellings: list[str]
    place: Place
    values: list[BoundValue] = field(default_factory=list)
    #: Why the compiled module might hold other members.
    problem: str | None = None
    #: pybind11's `native_enum` makes its class only in `finalize`.
    needs_finalize: bool = False


def read_bindings(
    file: str, *, include_dirs: Sequence[str] = (), defines: Sequence[str] = ()
) -> list[Binding]:
    """The bindings in a file and its includes, even those in macros that are never used."""
    code = Code(make_request(file, include_dirs, defines))
    code = code.expanding(lambda macro: bool(_BINDS.search(macro.body))) or code
    found = [(at, each) for at in _binders(code) if (each := _Reader(code).binding(at))]
    # A binding in a macro may appear twice: the definition has the lines, the use the arguments.
    bindings: dict[str, list[Binding]] = {}
    for at, binding in found:
        known = bindings.setdefault(binding.name, [])
        if not (known and code.macro_at(at)):
            known.append(binding)
        elif len(known) == 1 and _content(known[0]) == _content(binding):
            known[0] = binding
    return [each for known in bindings.values() for each in known]


def _content(binding: Binding) -> object:
    return binding.problem, [(each.name, each.words) for each in binding.values]


def _binders(code: Code) -> Iterator[int]:
    for at, word in enumerate(code.words[:-1]):
        if word in _BINDERS and code.words[at + 1] == "<" and code.is_own(at):
            yield at


class _Uncertain(Exception):
    pass


class _Reader:
    def __init__(self, code: Code) -> None:
        self._code, self._tokens = code, code.tokens
        self._words = [*code.words, ";", ";", ";"]

    def binding(self, start: int) -> Binding | None:
        """For `enum_<T>(scope, "name")`, `enum_<T> e(scope, "name")` and `e = enum_<T>(...)`."""
        words = self._words
        at = self._tokens.after_angles(start + 1, len(self._code.words))
        written = "".join(words[start + 2 : at - 1])
        variable = words[at] if is_name(words[at]) else None
        at += bool(variable)
        arguments = self._arguments(at) if words[at] in ("(", "{") else []
        if len(arguments) < 2 or (name := self._text(arguments[1])) is None:
            return None
        place = self._code.place(arguments[1].start)
        binding = Binding(name, self._spellings(written, start), place)
        binding.needs_finalize = words[start] == "native_enum"
        while words[start - 1] == "::" and is_name(words[start - 2]):
            start -= 2
        start -= words[start - 1] == "::"
        try:
            if words[start - 1] == "=" and is_name(words[start - 2]):
                variable = words[start - 2]
            elif words[start - 1] not in (*_STATEMENT_ENDS, "static"):
                raise _Uncertain(f"it follows `{words[start - 1]}`, so other code may add to it.")
            end = self._chain(binding, self._tokens.after(at))
            if variable:
                end = self._later_statements(binding, variable, end)
            binding.problem = self._code.uncertainty(start, end + 1)
            if binding.needs_finalize and not binding.problem:
                raise _Uncertain("no `.finalize()` follows its list, so Python never gets it.")
        except _Uncertain as reason:
            binding.problem = str(reason)
        return binding

    def _chain(self, binding: Binding, at: int) -> int:
        """Read `.value(...).def(...)` up to its semicolon, and return the index of that."""
        words = self._words
        while words[at] == "." and words[at + 2] == "(":
            if words[at + 1] == "value":
                self._value(binding, at + 2)
            elif words[at + 1] == "finalize":
                binding.needs_finalize = False
            at = self._tokens.after(at + 2)
        if words[at] != ";":
            raise _Uncertain(
                f"its list goes on with `{words[at]}`. If that is a macro, define it with -D, "
                "or name the folder of its header with -I."
            )
        return at

    def _value(self, binding: Binding, bracket: int) -> None:
        arguments = self._arguments(bracket)
        if len(arguments) < 2 or (name := self._text(arguments[0])) is None:
            call = " ".join(self._words[bracket + 1 : self._tokens.after(bracket) - 1])
            raise _Uncertain(f"the name in `.value({call})` is not a plain string.")
        if any(each.name == name for each in binding.values):
            raise _Uncertain(f"it binds the name {name} twice, which raises on import.")
        after = binding.values[-1].place if binding.values else binding.place
        words = tuple(self._words[at] for at in arguments[1])
        binding.values.append(BoundValue(name, words, self._code.place(arguments[0].start, after)))

    def _later_statements(self, binding: Binding, variable: str, end: int) -> int:
        """Read the rest of the variable's block, and return the index where its last use ends."""
        words, at, depth, macro = self._words, end, 0, self._code.macro_at(end - 1)
        while (at := at + 1) < len(self._code.words) and self._code.macro_at(at) == macro:
            depth += (words[at] in ("{", "(")) - (words[at] in ("}", ")"))
            if depth < 0:
                break
            if words[at] != variable or words[at - 1] in (".", "->", "::"):
                if depth == 0 and self._is_missing_macro(at):
                    raise _Uncertain(
                        f"{words[at]} may be a macro that adds to `{variable}`. "
                        "Name the folder of its header with -I."
                    )
            elif depth == 0 and words[at - 1] in _STATEMENT_ENDS:
                at = end = self._chain(binding, at + 1)
            elif words[at + 1] != "." or words[at + 2] != "attr":
                line = self._code.place(at).line
                raise _Uncertain(f"`{variable}` is passed on, or used in a branch, on line {line}.")
        return end

    def _is_missing_macro(self, at: int) -> bool:
        before, word, after = self._words[at - 1 : at + 2]
        is_statement = before in _STATEMENT_ENDS and after in ("(", ";") and is_name(word)
        return is_statement and word.isupper() and bool(self._code.unit.missing)

    def _arguments(self, bracket: int) -> list[range]:
        close = self._tokens.after(bracket) - 1
        starts, at = [bracket + 1], bracket + 1
        while at < close:
            if self._words[at] == ",":
                starts.append(at + 1)
            at = self._tokens.after(at)
        return [range(a, b - 1) for a, b in zip(starts, [*starts[1:], close + 1], strict=True)]

    def _text(self, argument: range) -> str | None:
        parts = [_PLAIN_STRING.fullmatch(self._words[at]) for at in argument]
        return "".join(part[1] for part in parts if part) if parts and all(parts) else None

    def _spellings(self, written: str, at: int) -> list[str]:
        """The type's name, and its target if it is a local alias such as `using T = lib::DType;`.

        The scanner does not look inside functions, so it does not know these aliases.
        """
        words, depth = self._words, 0
        while (at := at - 1) > 0 and self._code.is_own(at):
            depth = max(0, depth + (words[at] == "}") - (words[at] == "{"))
            if depth or words[at] != written:
                continue
            if words[at - 1] == "using" and words[at + 1] == "=":
                return [written, "".join(words[at + 2 : words.index(";", at)])]
            first = next(i for i in range(at, -2, -1) if words[i] in _STATEMENT_ENDS) + 1
            if words[at + 1] == ";" and words[first] == "typedef":
                return [written, "".join(words[first + 1 : at])]
            if words[at + 1] == ";" and words[first] == "using":
                return [written, "".join(words[first + 1 : at + 1])]
        return [written]
