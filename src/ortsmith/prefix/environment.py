"""The variables that point build tools and the loader at a prefix."""

import os
from collections.abc import Mapping
from pathlib import Path

from ortsmith.model.manifest import Manifest
from ortsmith.system.host import loader_variable


def variables(prefix: Path, manifest: Manifest, host: str, current: Mapping[str, str]) -> dict[str, str]:
    """A search path keeps what `current` has in it, after ours. Only the host's own target joins the loader's."""

    def first(name: str, folder: Path) -> dict[str, str]:
        others = [part for part in current.get(name, "").split(os.pathsep) if part and part != str(folder)]
        return {name: os.pathsep.join([str(folder), *others])}

    library = prefix / (manifest.runtime or manifest).library
    values = {
        **first("CMAKE_PREFIX_PATH", prefix),
        "onnxruntime_DIR": str(prefix / "lib" / "cmake" / "onnxruntime"),
        **first("PKG_CONFIG_PATH", prefix / "lib" / "pkgconfig"),
        "ORT_LIB_LOCATION": str(prefix / "lib"),
        "ORT_DISABLE_TELEMETRY": "1",
    }
    if library.suffix not in (".a", ".lib"):
        values |= {"ORT_DYLIB_PATH": str(library), "ORT_PREFER_DYNAMIC_LINK": "1"}
        if manifest.target == host:
            values |= first(loader_variable(), library.parent)
    return values
