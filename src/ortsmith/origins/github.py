"""Upstream's release archives: from GitHub's API, or from a plain mirror of the files."""

import json
import os
import re
from contextlib import suppress

from ortsmith.errors import NotFoundError
from ortsmith.model.targets import TARGETS, claim_of
from ortsmith.model.versions import Version, read_version
from ortsmith.origins.catalog import Offer, Package
from ortsmith.prefix.context import Context

_API = "https://api.github.com/repos/microsoft/onnxruntime"
_ASSET = re.compile(
    r"onnxruntime-((?:linux|osx|win)-(?:x64|x86|x86_64|aarch64|arm64|universal2))"
    r"(-gpu|(?:-gpu[-_]|-)cuda(\d+))?-(\d[\w.-]*)\.(?:tgz|zip)"
)
_PLATFORMS = ("linux-x64", "linux-aarch64", "osx-arm64", "osx-x86_64", "win-x64", "win-arm64", "win-x86")


def packages(context: Context, offer: Offer, only: Version | None = None) -> list[Package]:
    if mirror := context.settings.mirrors.get("releases"):
        if only is None:
            raise NotFoundError("A mirror of the releases has no list of versions. Name one, such as 1.23.2.")
        assets = [(name, f"{mirror}/v{only}/{name}", "", 0) for name in _expected_names(only)]
    else:
        api = context.settings.mirrors.get("github", _API)
        if api == _API and (token := os.environ.get("GITHUB_TOKEN")):
            context.http.authorize(api, f"Bearer {token}")
        answer = json.loads(context.http.index(f"{api}/releases" + (f"/tags/v{only}" if only else "?per_page=100")))
        assets = [
            (asset["name"], asset["browser_download_url"], asset.get("digest") or "", asset.get("size", 0))
            for release in ([answer] if only else answer)
            if only or not (release.get("prerelease") or release.get("draft"))
            for asset in release["assets"]
        ]
    found = []
    for name, url, digest, size in assets:
        match = _ASSET.fullmatch(name)
        if match and bool(match[2]) == ("cuda" in offer.providers) and (version := read_version(match[4])):
            claim = claim_of(f"{match[1]}/")
            targets = frozenset(t.name for t in TARGETS.values() if claim.admits(t.system, t.arch))
            cuda = int(match[3]) if match[3] else None
            sha256 = digest.removeprefix("sha256:") if digest.startswith("sha256:") else ""
            found.append(Package(offer, version, name, url, sha256, size=size, only_for=targets, cuda=cuda))
    return found


def with_hash(context: Context, package: Package) -> Package:
    """A mirror may keep `<name>.sha256` beside each file."""
    if "releases" in context.settings.mirrors:
        with suppress(NotFoundError):
            return package._replace(sha256=context.http.index(f"{package.url}.sha256").decode().split()[0].lower())
    return package


def _expected_names(version: Version) -> list[str]:
    if version >= Version(1, 27):
        gpus = ["gpu_cuda12", "gpu_cuda13"]
    elif version >= Version(1, 24):
        gpus = ["gpu", "gpu_cuda13"]
    elif Version(1, 17) <= version < Version(1, 19):
        gpus = ["gpu", "cuda12" if version < Version(1, 17, 3) else "gpu-cuda12"]
    else:
        gpus = ["gpu"]
    platforms = [*_PLATFORMS, *(f"{platform}-{gpu}" for platform in ("linux-x64", "win-x64") for gpu in gpus)]
    return [f"onnxruntime-{p}-{version}.{'zip' if p.startswith('win') else 'tgz'}" for p in platforms]
