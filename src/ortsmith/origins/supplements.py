"""Finds the headers and the licence that a package came without."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ortsmith.errors import FormatError, UnavailableError
from ortsmith.model.manifest import Input
from ortsmith.model.products import ORT, Product
from ortsmith.model.providers import PROVIDERS
from ortsmith.model.targets import APPLE, TARGETS, Target
from ortsmith.model.versions import Version
from ortsmith.origins.catalog import (
    AAR,
    CONDA,
    GENAI_NUGET,
    GENAI_RELEASE,
    GENAI_WHEEL,
    NUGET,
    NUGET_DIRECTML,
    RELEASE,
    WHEEL,
    Offer,
    Package,
)
from ortsmith.origins.indexes import Indexes
from ortsmith.origins.unpack import text_of
from ortsmith.prefix.collect import C_API, find_genai_headers, find_headers, find_licenses
from ortsmith.system.files import file_hash


class Supplement(NamedTuple):
    files: dict[str, Path]
    inputs: list[Input]


def headers(
    indexes: Indexes, version: Version, target: Target, providers: Sequence[str], have: Mapping[str, Path]
) -> Supplement:
    """`have`, completed. The C API all comes from one package; a provider's header may come from another."""
    offers = [AAR, NUGET, RELEASE]
    if "directml" in providers:
        offers = [NUGET_DIRECTML, *offers]
    elif target.system in APPLE:
        offers = [NUGET, AAR, RELEASE]
    needed = {C_API, *(PROVIDERS[name].header for name in providers if PROVIDERS[name].header)}
    found = Supplement(dict(have), [])
    sources = _sources(indexes, offers, version)
    while not needed <= found.files.keys() and (source := next(sources, None)):
        package, folder = source
        offered = find_headers(folder, providers)
        wanted = needed if C_API in found.files else offered.keys()
        taken = {name: path for name, path in offered.items() if name in wanted and name not in found.files}
        if taken and C_API in offered:
            found.files.update(taken)
            found.inputs.append(_input(indexes, "headers", package, taken))
    return found


def genai_headers(indexes: Indexes, version: Version) -> Supplement:
    for package, folder in _sources(indexes, [GENAI_NUGET, GENAI_RELEASE], version):
        if files := find_genai_headers(folder):
            return Supplement(files, [_input(indexes, "headers", package, files)])
    return Supplement({}, [])


def licenses(indexes: Indexes, version: Version, product: Product) -> Supplement:
    for package, folder in _sources(indexes, [WHEEL, NUGET, RELEASE] if product == ORT else [GENAI_WHEEL], version):
        if files := find_licenses(folder):
            return Supplement(files, [_input(indexes, "license", package, files)])
    return Supplement({}, [])


def _sources(indexes: Indexes, offers: Sequence[Offer], version: Version) -> Iterator[tuple[Package, Path]]:
    """That version from the first parties, then conda-forge's nearest that are not newer."""
    linux = TARGETS["linux-x64"]  # the text is the same for every target, and this one has the most releases
    for offer in (*offers, CONDA) if offers[0].product == ORT else offers:
        if offer.origin not in indexes.context.settings.origins:
            continue
        listed = indexes.packages(offer, linux, version)
        if offer.first_party:
            fitting = [package for package in listed if package.version == version]
        else:
            fitting = [package for package in listed if package.version[:3] <= version[:3] and not package.version.pre]
        if fitting:
            package = max(fitting, key=lambda p: (p.version, linux.name in (p.only_for or ()), -p.size))
            try:
                yield package, text_of(indexes, package)
            except (UnavailableError, FormatError) as error:
                indexes.failed(offer.origin, error)


def _input(indexes: Indexes, role: str, package: Package, files: Mapping[str, Path]) -> Input:
    members = {name: file_hash(path) for name, path in sorted(files.items())}
    for pin in (
        pin for pin in indexes.context.pins.packages if pin.name == package.filename and pin.role.endswith(role)
    ):
        if changed := [name for name, value in members.items() if pin.members.get(name, value) != value]:
            raise UnavailableError(f"{changed[0]} in {package} does not have the hash in the lock. Check the mirror.")
    return Input(role, package.offer.origin, package.filename, str(package.version), members=members)
