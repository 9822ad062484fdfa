"""Gets, builds, checks and packs ONNX Runtime and ONNX Runtime GenAI for any target.

Each name loads on first use, so that `import ortsmith` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ortsmith.errors import BuildError, CheckError, OrtsmithError, RequestError, UnavailableError

if TYPE_CHECKING:
    from ortsmith.api.build_options import Genai
    from ortsmith.api.building import BuildResult, build
    from ortsmith.api.checking import Report, check
    from ortsmith.api.getting import get
    from ortsmith.api.packing import Packed, pack
    from ortsmith.api.results import Prefix
    from ortsmith.api.syncing import Synced, SyncResult, sync
    from ortsmith.model.manifest import Finding, Manifest, Proof
    from ortsmith.system.report import Reporter

__version__ = "0.2.0"
__all__ = [
    "BuildError",
    "BuildResult",
    "CheckError",
    "Finding",
    "Genai",
    "Manifest",
    "OrtsmithError",
    "Packed",
    "Prefix",
    "Proof",
    "Report",
    "Reporter",
    "RequestError",
    "SyncResult",
    "Synced",
    "UnavailableError",
    "build",
    "check",
    "get",
    "pack",
    "sync",
]
_HOMES = {
    "api.build_options": ("Genai",),
    "api.building": ("BuildResult", "build"),
    "api.checking": ("Report", "check"),
    "api.getting": ("get",),
    "api.packing": ("Packed", "pack"),
    "api.results": ("Prefix",),
    "api.syncing": ("SyncResult", "Synced", "sync"),
    "model.manifest": ("Finding", "Manifest", "Proof"),
    "system.report": ("Reporter",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"ortsmith.{module}"), name)
        raise AttributeError(f"module 'ortsmith' has no attribute {name!r}")
