"""Copies a prefix from the store to the user, whole or not at all, and never over anything of theirs."""

import os
import posixpath
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from ortsmith.errors import FormatError, RequestError
from ortsmith.model import manifest as manifests
from ortsmith.model.manifest import Manifest
from ortsmith.system.files import file_hash, leftovers, remove, spare_name, sweep, walk
from ortsmith.system.store import Store


class DamagedEntryError(FormatError):
    """A prefix in the store no longer matches its manifest."""


def read_manifest(prefix: Path) -> Manifest:
    try:
        return manifests.decode((prefix / manifests.NAME).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        raise RequestError(
            f"{prefix} is not a prefix: it has no {manifests.NAME}. Name a folder that `ortsmith get` printed."
        ) from None


def survey(prefix: Path) -> tuple[dict[str, str], dict[str, str]]:
    """Each file's hash and each link's target, as a manifest lists them."""
    files, links = {}, {}
    for name, entry in walk(prefix):
        if entry.is_symlink():
            links[name] = os.readlink(entry.path)
        elif name != manifests.NAME:
            files[name] = file_hash(entry.path) if entry.is_file() else ""
    return files, links


def changes(manifest: Manifest, files: dict[str, str], links: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Each listed file that is not as the manifest says, and how. A link may have become a copy, as in a zip."""
    found = files | links
    for name, expected in (manifest.files | manifest.links).items():
        original = posixpath.join(posixpath.dirname(name), expected)
        copied = name in manifest.links and found.get(name) == manifest.files.get(original, "")
        if found.get(name) != expected and not copied:
            yield name, "differs from its hash in" if name in found else "is missing, though listed in"


def require_whole(prefix: Path, found: tuple[dict[str, str], dict[str, str]] | None = None) -> Manifest:
    """The manifest of a prefix that we are to read. `found` is its survey."""
    manifest = read_manifest(prefix)
    for name, state in changes(manifest, *(found or survey(prefix))):
        raise RequestError(f"{prefix / name} {state} its manifest, so it was not used. Make the prefix again.")
    return manifest


def require_ours(output: Path) -> Manifest | None:
    """Refuses a place that holds anything of the user's. Gives the manifest of a whole prefix that is there."""

    def refuse(reason: str) -> RequestError:
        return RequestError(f"{output} {reason}, so it was left as it is. Name another folder with -o, or empty it.")

    sweep(output.parent)
    if not os.path.lexists(output):
        return None
    if not output.is_dir():
        raise refuse("is not a folder")
    _undo_cut_swap(output)
    if not (output / manifests.NAME).is_file():
        if names := os.listdir(output):
            raise refuse(f"holds {min(names)}, which ortsmith did not make")
        return None
    manifest = read_manifest(output)
    listed = {*manifest.files, *manifest.links, manifests.NAME}
    folders = {parent.as_posix() for name in listed for parent in Path(name).parents}
    strangers = []

    def enter(name: str) -> bool:
        if name not in folders:
            strangers.append(name)
        return name in folders

    strangers += [name for name, _ in walk(output, enter) if name not in listed]
    if strangers:
        raise refuse(f"holds {min(strangers)}, which ortsmith did not make")
    files, links = survey(output)
    if edited := (files.items() - manifest.files.items()) | (links.items() - manifest.links.items()):
        raise refuse(f"holds {min(edited)[0]}, which has been edited")
    return manifest if (files, links) == (manifest.files, manifest.links) else None


def _undo_cut_swap(output: Path) -> None:
    """Removes the part of a prefix that a killed command left in a folder that it was filling in place."""
    for spare in leftovers(output):
        if (spare / manifests.NAME).is_file() and not (output / manifests.NAME).exists():
            with suppress(FormatError):
                manifest = read_manifest(spare)
                ours, (files, links) = (manifest.files | manifest.links).items(), survey(output)
                for name, _ in ours & (files | links).items():
                    (output / name).unlink()
                for folder in sorted({above for name, _ in ours for above in Path(name).parents[:-1]}, reverse=True):
                    with suppress(OSError):
                        (output / folder).rmdir()
    sweep(output)


def deliver(entry: Path, manifest: Manifest, output: Path, store: Store) -> None:
    """Make `output` a copy of the store's `entry`, checked against its manifest on the way."""
    if _is_ours_and_same(output, manifest, store):
        return
    output.parent.mkdir(parents=True, exist_ok=True)
    # The shell's own folder and a mount point cannot be swapped: they are filled, the manifest last.
    in_place = output.exists() and (Path.cwd().is_relative_to(output) or os.path.ismount(output))
    fresh, stale = spare_name(output), spare_name(output)
    if in_place:
        fresh, stale = output / fresh.name, output / stale.name
    try:
        if in_place:
            with store.lock("output", output):
                require_ours(output)
                old = os.listdir(output)
                _copy(entry, manifest, fresh)
                stale.mkdir()
                for name in sorted(old, key=lambda name: name != manifests.NAME):
                    (output / name).rename(stale / name)
                for name in sorted(os.listdir(fresh), key=lambda name: name == manifests.NAME):
                    (fresh / name).rename(output / name)
            return
        _copy(entry, manifest, fresh)
        try:
            fresh.rename(output)  # works only where there is nothing to lose
        except OSError:
            with store.lock("output", output):
                if require_ours(output) != manifest:
                    output.rename(stale)
                    fresh.rename(output)
    finally:
        remove(fresh)
        remove(stale)


def _is_ours_and_same(output: Path, manifest: Manifest, store: Store) -> bool:
    try:
        return require_ours(output) == manifest
    except (RequestError, FileNotFoundError):
        with store.lock("output", output):  # another command may have been in the middle of a swap
            return require_ours(output) == manifest


def _copy(entry: Path, manifest: Manifest, copy: Path) -> None:
    for folder in {(copy / name).parent for name in manifest.files}:
        folder.mkdir(parents=True, exist_ok=True)
    try:
        with ThreadPoolExecutor(1) as pool:  # one core hashes while another copies
            surveyed = pool.submit(survey, entry)
            for name in manifest.files:
                shutil.copy(entry / name, copy / name)
            whole = surveyed.result()[0] == manifest.files
    except FileNotFoundError:
        whole = False
    if not whole:
        raise DamagedEntryError("A prefix has changed in the cache. Run the command again.")
    for name, link in manifest.links.items():
        (copy / name).symlink_to(link)
    (copy / manifests.NAME).write_bytes(manifest.encode())
