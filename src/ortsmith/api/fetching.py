"""One product's prebuilt library as a prefix: from the store, or else from an origin or a path."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import astuple

from ortsmith import __version__
from ortsmith.api.arguments import host_target
from ortsmith.api.results import IN_STORE, Output, Prefix, circumstances, hand_over
from ortsmith.errors import OrtsmithError
from ortsmith.model.manifest import Manifest
from ortsmith.model.request import GetRequest
from ortsmith.model.targets import Target
from ortsmith.model.versions import Version, read_version
from ortsmith.prefix.context import Context
from ortsmith.prefix.delivery import read_manifest, survey
from ortsmith.system.files import key_of, recall, remember

NEWEST_FOR_SECONDS = 3600
"""How long the answer to "which is the newest?" is kept."""


def fetch(
    context: Context, requests: Sequence[GetRequest], path: Path | None, outputs: Mapping[Target, Output]
) -> list[Prefix]:
    known = None if path else _known_version(context, requests)
    done = {r: _take(context, r, _key(context, r, known), outputs[r.target]) for r in requests} if known else {}
    if waiting := [request for request in requests if not done.get(request)]:
        with context.store.in_use():
            done |= dict(zip(waiting, _make(context, waiting, known, path, outputs), strict=True))
    return [prefix for request in requests if (prefix := done[request])]


def _key(context: Context, request: GetRequest, version: Version | None) -> str:
    """All that can change which files are chosen, and the host, which decides what can be proven.

    Under a lock, a prefix that was made without one will do if it is of the same packages.
    """
    settings, pins = context.settings, context.pins.packages
    key = key_of(__version__, request[1:], version, settings.origins, sorted(settings.mirrors.items()), host_target())
    with suppress(OrtsmithError):
        inputs = read_manifest(context.store.root / "prefixes" / key).inputs if pins else ()
        if all(any(astuple(given)[1:] == astuple(pin)[1:] for pin in pins) for given in inputs):
            return key
    return key_of(key, pins)


def _newest_key(context: Context, requests: Sequence[GetRequest]) -> str:
    return key_of(requests[0].wish, [_key(context, request, None) for request in requests])


def _known_version(context: Context, requests: Sequence[GetRequest]) -> Version | None:
    """The version, if no index has to be asked for it."""
    wish = requests[0].wish
    if wish.exact:
        return wish.version
    pinned = (read_version(given.version) for given in context.pins.packages if given.role.endswith("library"))
    if locked := next((v for v in pinned if v and wish.admits(v)), None):
        return locked
    if context.settings.offline:
        versions = set()
        for entry in context.store.entries("prefixes"):
            with suppress(OrtsmithError):
                versions.add(read_version(read_manifest(entry).version))
        stored = [
            v for v in versions if v and all(context.store.find("prefixes", _key(context, r, v)) for r in requests)
        ]
        return max(filter(wish.admits, stored), default=None)
    memory = context.store.root / "requests" / _newest_key(context, requests)
    fresh = False
    with suppress(FileNotFoundError):
        fresh = time.time() - memory.stat().st_mtime < NEWEST_FOR_SECONDS
    return read_version((recall(memory) or b"").decode()) if fresh else None


def _make(
    context: Context,
    requests: Sequence[GetRequest],
    version: Version | None,
    path: Path | None,
    outputs: Mapping[Target, Output],
) -> list[Prefix | None]:
    """Side by side. Nothing is handed over until every target is in the store."""
    from ortsmith.origins.indexes import Indexes, side_by_side
    from ortsmith.origins.selection import resolve_version

    indexes, store = Indexes(context), context.store
    if path is None and version is None:
        version = resolve_version(indexes, requests)
        if not indexes.degraded:
            remember(store.path("requests", _newest_key(context, requests)), str(version).encode())

    def make(request: GetRequest) -> str:
        from ortsmith.origins.acquire import from_origins, from_path
        from ortsmith.prefix.assemble import assemble

        key = _key(context, request, version)
        with store.lock("get", key), store.scratch() as scratch:
            if path:
                contents = from_path(indexes, request, path, scratch)
                key = key_of(key, contents.inputs, sorted(survey(scratch)[0].items()))
            elif version and not store.find("prefixes", key):
                contents = from_origins(indexes, request, version, scratch)
                if indexes.degraded and contents.header_version != str(contents.version):
                    key = key_of(key, contents.inputs)  # the right headers may be back next time
            else:
                return key
            store.ensure("prefixes", key, lambda into: _seal(context, request, key, assemble(contents, into), into))
        return key

    prefixes = []
    for request, key in zip(requests, side_by_side(make, requests), strict=True):
        output = outputs[request.target]
        prefixes.append(_take(context, request, key, output) or _take(context, request, make(request), output))
    return prefixes


def _seal(context: Context, request: GetRequest, key: str, manifest: Manifest, prefix: Path) -> None:
    from ortsmith.api.sealing import seal
    from ortsmith.origins.catalog import FREE_OF

    seal(context, manifest, prefix, request.providers, advice=FREE_OF)
    if now := circumstances(request.target, request.providers):
        remember(context.store.path("requests", key), now.encode())


def _take(context: Context, request: GetRequest, key: str, output: Output) -> Prefix | None:
    """From the store. It is proven again first if an emulator or a GPU's libraries have come or gone since."""
    store, now = context.store, circumstances(request.target, request.providers)
    if now and not ((then := store.find("requests", key)) and recall(then) == now.encode()):
        with store.in_use(), store.lock("get", key):
            if whole := hand_over(context, key, IN_STORE):
                _seal(context, request, key, whole.manifest, whole.path)
    return hand_over(context, key, output)
