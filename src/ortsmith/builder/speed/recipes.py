"""Which speed-ups suit each of upstream's targets."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

_STD = ("algorithm", "functional", "map", "memory", "sstream", "string", "unordered_map", "vector")
_ORT = (
    "ortsmith/messages.h",
    *_STD,
    "core/framework/op_kernel.h",
    "core/graph/graph_viewer.h",
    "core/framework/tensorprotoutils.h",
)
_STATE, _FRAME = "core/framework/session_state.h", "core/framework/execution_frame.h"
_KERNELS = (
    *_ORT,
    "ortsmith/registration.h",
    "core/providers/common.h",
    "core/platform/threadpool.h",
    "core/util/math_cpuonly.h",
    "core/common/safeint.h",
    "core/mlas/inc/mlas.h",
    "core/util/qmath.h",
    _STATE,
)
_ABSEIL = (*_STD, "chrono", "cmath", "mutex", "optional", "variant")
_ACTIONS = "core/optimizer/selectors_actions/selector_action_transformer.h"
WITH_WINDOWS_H = (_STATE, _FRAME, _ACTIONS)
"""Not precompiled for Windows, where they would hand the system's macros to every file."""
_QUANTISED = ("matmul_integer.cc", "quant_gemm.cc", "quantize_linear_matmul.cc", "dynamic_quantize_lstm.cc")
_OPTIMISERS = (*_ORT, "core/graph/graph_utils.h", "core/optimizer/initializer.h", _ACTIONS, _FRAME)


@dataclass(frozen=True)
class Recipe:
    headers: tuple[str, ...] = ()
    """To precompile, once for all targets with the same flags. One that this version lacks is passed over."""
    batch: bool = True
    cold: str = ""
    """The code runs while a model loads, never while it infers: Clang's letter for optimising it for size."""
    cold_if_small: bool = False
    """It runs only between kernels. Optimised for size, it adds a tenth of a microsecond to each."""
    scale: int = 1
    """Of its batches' bounds. A dependency is not edited from day to day."""
    apart: tuple[str, ...] = ()
    """Files that are known to clash through their headers, which the scan does not read, or that take long alone."""
    together: str = ""
    """What starts the names of files that instantiate the same large templates."""


_RECIPES = {
    "onnxruntime_providers": Recipe(_KERNELS, apart=(*_QUANTISED, "reduction_ops.cc"), together="tree"),
    "onnxruntime_optimizer": Recipe(_OPTIMISERS, cold="z"),
    "onnxruntime_framework": Recipe(_KERNELS, cold_if_small=True),
    "onnxruntime_session": Recipe(_KERNELS, cold_if_small=True),
    "onnxruntime_graph": Recipe(_ORT, cold="s", apart=("model.cc", "op.cc")),
    "onnxruntime_common": Recipe((*_STD, "core/common/common.h", "core/common/logging/logging.h")),
    "onnxruntime_mlas": Recipe(("core/mlas/lib/mlasi.h",), apart=("q4gemm_avx512.cpp",)),
    "onnxruntime_util": Recipe(_KERNELS, batch=False),
    **dict.fromkeys(
        ("onnx", "onnx_object", "onnx_core"),
        Recipe((*_STD, "cmath", "onnx/defs/schema.h", "onnx/defs/function.h"), cold="z", scale=2),
    ),
    "onnx_proto*": Recipe(batch=False, cold="s"),
    "libprotobuf-lite": Recipe((*_STD, "mutex"), scale=2),
    "re2": Recipe((*_STD, "re2/re2.h", "absl/container/flat_hash_map.h", "absl/log/absl_log.h"), cold="s", scale=2),
    "flatbuffers": Recipe(batch=False, cold="s"),
    **dict.fromkeys(
        ("absl_*log*", "absl_*time*", "absl_str_format*", "absl_de[bcm]*", "absl_symbolize"),
        Recipe(_ABSEIL, cold="z", scale=2),
    ),
    "absl_*": Recipe(_ABSEIL, scale=2),
}


def recipe_for(target: str) -> Recipe | None:
    return next((recipe for pattern, recipe in _RECIPES.items() if fnmatchcase(target, pattern)), None)
