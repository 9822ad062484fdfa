"""Finds what a C++ source file would leak to the next file of a unity batch.

A batch that compiles can still change meaning, when a file picks up a neighbour's macro, constant
or overload. So two files share a batch only when neither mentions a name that the other keeps to
itself. This is a lexer, not a parser: it errs toward keeping files apart.
"""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ortsmith.system.files import write_whole

_NOISE = re.compile(
    r"""R"([^\s()\\]{0,16})\(.*?\)\1"|//(?:\\\n|[^\n])*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""",
    re.DOTALL,
)
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w+)((?:\\\n|[^\n])*)", re.MULTILINE)
_WORD = re.compile(r"[A-Za-z_]\w*")
_STRUCTURE = re.compile(r"[{};]")
_PARENS = re.compile(r"\([^()]*\)")
_TEMPLATE_ARGUMENTS = re.compile(r"<[^<>]*>")
_MACRO_CALL = re.compile(r"\b[A-Z][A-Z0-9_]+\s*@")
_SCOPE = re.compile(r"(?:\bnamespace\b\s*([\w:]*)|\bextern)\s*$")
_TYPE = re.compile(r"\b(?:struct|class|union|enum(?:\s+class|\s+struct)?)\s+(\w+)\s*(?:final\s*)?(?::(?!:)|$)")
_ALIAS = re.compile(r"\b(?:using|namespace)\s+(\w+)\s*=|\busing\s+(?!namespace\b)[\w:]*?(\w+)\s*$")
_DECLARED = re.compile(r"(?<![\w:])(\w+)\s*(?:[@=\[]|$)")
_INTERNAL = re.compile(r"\b(?:static|inline|constexpr|template|typedef)\b|^\s*const\b[^@]*(?:=|$)")
_BRACKETING = re.compile(
    r"^[ \t]*#[ \t]*include\s*[<\"]([^>\"\n]*?[_/.-])(def|undef|push|pop|begin|end)\.inc\b", re.MULTILINE
)
_OPENING = ("def", "push", "begin")
_SPECIALISED = re.compile(r"\btemplate\s*<\s*>[^;{}()]*?(?<![\w:])(\w+)\s*(?:<[^;{}()]*>)?\s*\(")
"""A function template's specialisation, which may not follow a neighbour's use of it."""
_STANDARD_HEADER = re.compile(r"\s*<(?:[a-z_]+|std[a-z]+\.h)>\s*")
_OWN_MACRO = re.compile(r"(?!NDEBUG$)[A-Z][A-Z\d_]+")
"""No standard header heeds it."""
_USES_STD = re.compile(r"\busing\s+namespace\s+(?:::)?std\s*;")


@dataclass(frozen=True)
class Scan:
    words: frozenset[str]
    """Every identifier that the file mentions."""
    private: frozenset[str]
    """The names that it declares for itself alone."""
    macros: tuple[str, ...]
    """The macros that it defines or undefines."""
    configures_headers: bool
    """It sets a macro before a header that may heed it, so it has to see its headers first-hand."""
    loner: bool
    """It does that, or its braces made no sense."""
    last: bool
    """It changes the rules for whatever follows it, so it can only end a batch."""


class Scanner:
    """Keeps the scans in a file, by their sources' hashes, so that one edit costs one scan."""

    def __init__(self, memory: Path) -> None:
        self._memory = memory
        self._scans = msgspec.msgpack.decode(memory.read_bytes(), type=dict[str, Scan]) if memory.exists() else {}
        self._used: dict[str, Scan] = {}

    def scan(self, path: Path, digest: str) -> Scan:
        self._scans[digest] = self._used[digest] = self._scans.get(digest) or scan(path.read_text("latin-1"))
        return self._used[digest]

    def save(self) -> None:
        write_whole(self._memory, msgspec.msgpack.encode(self._used))


def without_noise(text: str) -> str:
    """With no comment and no string."""
    return _NOISE.sub(" ", text.replace("\r\n", "\n"))


def scan(text: str) -> Scan:
    code = without_noise(text)
    macros: set[str] = set()
    configures = False
    for directive, rest in _DIRECTIVE.findall(code):
        if directive in ("define", "undef"):
            macros.update(_WORD.findall(rest)[:1])
        elif directive == "include" and macros:
            configures |= not (_STANDARD_HEADER.fullmatch(rest) and all(map(_OWN_MACRO.fullmatch, macros)))
    private, balanced = _private_names(_DIRECTIVE.sub("", code))
    return Scan(
        words=frozenset(_WORD.findall(code)),
        private=frozenset(private).union(_SPECIALISED.findall(code)),
        macros=tuple(sorted(macros)),
        configures_headers=configures,
        loner=configures or not balanced,
        last=bool(_USES_STD.search(code)) or _leaves_open(text),
    )


def clash(one: Scan, other: Scan) -> bool:
    apart = one.private.isdisjoint(other.words) and other.private.isdisjoint(one.words)
    return not apart or (one.last and other.last)


def _leaves_open(text: str) -> bool:
    """It includes one half of a pair, as protobuf's `port_def.inc` is without `port_undef.inc`."""
    depths: Counter[str] = Counter()
    for stem, half in _BRACKETING.findall(text):
        depths[stem] += 1 if half in _OPENING else -1
    return any(depths.values())


def _private_names(code: str) -> tuple[set[str], bool]:
    """The internal names declared at namespace scope, and whether the braces made sense."""
    names: set[str] = set()
    anonymous: list[bool] = []
    depth = start = 0
    for mark in _STRUCTURE.finditer(code):
        symbol = mark[0]
        if depth:
            depth += (symbol == "{") - (symbol == "}")
        elif symbol == "}":
            if not anonymous:
                return names, False
            anonymous.pop()
        else:
            head = code[start : mark.start()]
            scope = _SCOPE.search(head[-200:]) if symbol == "{" else None
            if scope:
                anonymous.append(scope[1] == "")
            else:
                names.update(_declared(head, any(anonymous), has_body=symbol == "{"))
                if symbol == "{":
                    depth = 1
                    if re.search(r"\benum\b(?!\s+(?:class|struct)\b)[^()]*$", head):
                        names.update(_WORD.findall(code[mark.end() : code.find("}", mark.end())]))
        start = mark.end()
    return names, not depth and not anonymous


def _declared(head: str, anonymous: bool, *, has_body: bool) -> list[str]:
    """The internal name that a declaration introduces, given its text up to `{` or `;`."""
    for pattern, stand_in in ((_PARENS, "@"), (_TEMPLATE_ARGUMENTS, "$")):
        count = 1
        while count:
            head, count = pattern.subn(stand_in, head)
    head = _MACRO_CALL.sub(" ", head).strip()
    if alias := _ALIAS.search(head):
        return [alias[1] or alias[2]]
    if kind := _TYPE.search(head):
        return [kind[1]] if has_body else []
    if head.startswith("using") or not (anonymous or _INTERNAL.search(head)):
        return []
    declared = _DECLARED.search(head.split("@")[0] + "@" if "@" in head else head)
    return [declared[1]] if declared else []
