"""Hands a prefix in the store over to the user."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from ortsmith.api.arguments import host_target
from ortsmith.errors import FormatError, RequestError
from ortsmith.model.manifest import Manifest
from ortsmith.model.targets import Target
from ortsmith.model.versions import read_version
from ortsmith.prefix.context import Context
from ortsmith.prefix.delivery import DamagedEntryError, deliver, read_manifest
from ortsmith.system import host
from ortsmith.system.files import key_of


class Prefix(msgspec.Struct, frozen=True):
    path: Path
    manifest: Manifest

    def __fspath__(self) -> str:
        return str(self.path)


def circumstances(target: Target, providers: Sequence[str]) -> str:
    """Changes when this machine may have become able, or unable, to prove that target and those providers."""
    parts: list[object] = []
    if target != host_target():
        from ortsmith.checks.probe.runners import obstacle

        parts.append(obstacle(target))
    if providers:
        parts.append(host.loader_state())
    return key_of(*parts) if parts else ""


def hand_over(context: Context, key: str, output: Path | None) -> Prefix | None:
    """None if the store has no whole prefix under `key`."""
    entry = context.store.find("prefixes", key)
    if entry is None:
        return None
    try:
        manifest = read_manifest(entry)
    except (FormatError, RequestError):
        context.store.discard(entry)
        return None
    path = output or Path.cwd() / f"onnxruntime-{manifest.version}-{manifest.target}"
    try:
        deliver(entry, manifest, path, context.store)
    except DamagedEntryError:
        context.store.discard(entry)
        return None
    _summarise(context, manifest)
    return Prefix(path, manifest)


def _summarise(context: Context, manifest: Manifest) -> None:
    note, main = context.reporter.note, manifest.inputs[0]
    how = "built from source" if manifest.build else f"{main.name} from {main.origin}"
    note(f"ONNX Runtime {manifest.version} for {manifest.target} ({', '.join(manifest.providers)}): {how}")
    headers = read_version(manifest.headers)
    if headers and manifest.headers != manifest.version:
        note(
            f"The headers are conda-forge's of {headers}, the nearest that are not newer: no first party gave "
            f"those of {manifest.version}. They work with this library, and lack what the API gained since."
        )
    for finding in manifest.findings:
        note(f"{finding.severity}: {finding.rule}: {finding.file}: {finding.message}")
    for proof in manifest.proofs:
        note(f"Inference on {proof.provider}: {proof.status} ({proof.how})")
