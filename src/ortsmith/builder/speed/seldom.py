"""The sources of dependencies that a link hardly ever takes. They are compiled once a link lacks them."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from ortsmith.builder.codemodel import CMakeTarget
from ortsmith.builder.failures import qualified_name
from ortsmith.builder.speed.scan import scan

_LIBRARIES = re.compile(r"flatbuffers|absl_(cord|crc|flags)\w*")
_FILES = {
    "onnx(_object|_core)?": "convert|helper|inliner|ir_pb_converter|model_helpers|interned_strings|printer",
    "onnx_proto.*": r"onnx-(data|operators.*)\.pb",
    "libprotobuf-lite": "any_lite|bytestream|extension_set|generated_message_tctable_lite|inlined_string_field|int128"
    "|map|status|statusor|strtod|time",
    "re2": "filtered_re2|mimics_pcre|prefilter|prefilter_tree|set",
    "absl_strings": "charconv.*|escaping|str_(cat|replace|split)|stringify_sink|substitute|damerau.*",
    "absl_time_zone": "time_zone_(libc|posix)",
    "absl_(bad_.*|city|civil_time|exponential_biased|graphcycles_internal|hashtablez_sampler|int128|log_entry"
    "|log_internal_(check_op|fnmatch)|log_severity|string_view|strings_internal|vlog_config_internal)": ".*",
}
"""Patterns of files' stems, by patterns of their targets' names."""


def linked(target: CMakeTarget, *, cut: bool) -> list[Path]:
    """A cut keeps the single files, since it would first look for their symbols among all the kernels."""
    if _LIBRARIES.fullmatch(target.name):
        return list(target.sources)
    stems = [stems for name, stems in _FILES.items() if re.fullmatch(name, target.name) and not cut]
    return [path for path in target.sources if stems and re.fullmatch(stems[0], path.stem)]


def may_define(symbols: Iterable[str], paths: Collection[Path]) -> list[Path]:
    """Those that mention one of the symbols. Where none does, all: a macro can make a name."""
    names = {word for symbol in symbols for word in re.findall(r"\w+", qualified_name(symbol)[-1])}
    found = [path for path in paths if path.is_file() and not names.isdisjoint(scan(path.read_text("latin-1")).words)]
    return found or list(paths)
