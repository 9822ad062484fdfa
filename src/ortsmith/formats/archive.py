"""tgz and zip: one archive for each prefix, and one more for its debug symbols."""

import mmap
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import IO

from ortsmith.formats.base import Artifact, Options, Source, require_distinct, with_checksum
from ortsmith.prefix.collect import LICENSE, NOTICES
from ortsmith.system.packing import Entry, Tree, under, write_tgz, write_zip

_GPU = {"cuda", "tensorrt", "directml", "migraphx"}
_FIRST_PARTIES = ("pypi", "maven", "npm", "nuget", "github")


def tgz(sources: Sequence[Source], options: Options) -> Iterator[Artifact]:
    return _archives(sources, options, "tgz", write_tgz)


def zip(sources: Sequence[Source], options: Options) -> Iterator[Artifact]:
    return _archives(sources, options, "zip", write_zip)


def name_of(source: Source, options: Options) -> str:
    providers = [name for name in source.manifest.providers if name != "cpu"]
    if options.release_layout:
        providers = ["gpu"] if _GPU.intersection(providers) else []
    return f"{source.stem}-{options.name or '-'.join([source.target.name, *providers])}-{source.manifest.version}"


def commit_of(source: Source) -> str:
    """A git source's. Microsoft's own libraries state the start of theirs."""
    main = source.manifest.inputs[0]
    if main.origin not in _FIRST_PARTIES:
        return main.name if main.origin == "git" else ""
    with (
        (source.path / source.manifest.library).open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        at = data.find(b"git-commit-id=")
        match = re.match(rb"git-commit-id=([0-9a-f]{7,40})\b", data[at : at + 60])
        return match[1].decode() if match else ""


def _archives(
    sources: Sequence[Source], options: Options, suffix: str, write: Callable[[Tree, IO[bytes]], None]
) -> Iterator[Artifact]:
    require_distinct(sources, lambda source: f"{name_of(source, options)}.{suffix}")
    for source in sources:
        name = name_of(source, options)
        yield with_checksum(Artifact(f"{name}.{suffix}", partial(write, under(name, _tree(source, options)))))
        if symbols := under(f"{name}/symbols", source.tree("symbols/")):
            yield with_checksum(Artifact(f"{name}-symbols.{suffix}", partial(write, symbols)))


def _tree(source: Source, options: Options) -> Tree:
    tree = {name: entry for name, entry in source.tree().items() if not name.startswith("symbols/")}
    tree["VERSION_NUMBER"] = Entry(f"{source.manifest.version}\n".encode())
    if commit := commit_of(source):
        tree["GIT_COMMIT_ID"] = Entry(f"{commit}\n".encode())
    if not options.release_layout:
        return source.with_manifest(tree)

    def moved(name: str) -> str:
        return re.sub(rf"^licenses/(?=({LICENSE}|{NOTICES})$)", "", re.sub("^bin/", "lib/", name))

    for name in [name for name in tree if name.endswith("Config.cmake")]:
        tree[name] = Entry((source.path / name).read_bytes().replace(b"_prefix}/bin/", b"_prefix}/lib/"))
    return source.with_manifest({moved(name): entry for name, entry in tree.items()}, moved(source.manifest.library))
