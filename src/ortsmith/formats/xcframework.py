"""An XCFramework of real frameworks, zipped, and the Swift package that names it. It takes no Mac."""

import plistlib
import re
from collections.abc import Iterator, Sequence
from functools import partial

from ortsmith.errors import FormatError, RequestError
from ortsmith.formats.base import (
    Artifact,
    Options,
    Source,
    require_alike,
    require_distinct,
    require_systems,
    with_checksum,
)
from ortsmith.model.products import PRODUCTS
from ortsmith.model.targets import APPLE
from ortsmith.system.binary import machedit
from ortsmith.system.packing import Entry, Tree, under, write_zip

_PLATFORMS = {"ios": "iPhoneOS", "ios-sim": "iPhoneSimulator", "macos": "MacOSX"}
_ARCHS = {"arm64": "arm64", "x64": "x86_64"}
_SYSTEM_FOLDERS = ("/usr/lib/", "/System/")


def artifacts(sources: Sequence[Source], options: Options) -> Iterator[Artifact]:
    require_systems(sources, APPLE, "An XCFramework is for macOS and iOS")
    require_distinct(sources, lambda source: f"the slice {source.target}")
    require_alike(sources, lambda source: source.static, "linking: one is static and one is dynamic")
    stem, version = sources[0].stem, sources[0].manifest.version
    tree: dict[str, Entry] = {}
    libraries = []
    floors: dict[str, str] = {}
    for system in _PLATFORMS:
        if not (group := sorted((s for s in sources if s.target.system == system), key=lambda s: s.target.arch)):
            continue
        platform, _, simulator = system.partition("-")
        archs = [_ARCHS[source.target.arch] for source in group]
        folder = f"{platform}-{'_'.join(archs)}{'-simulator' if simulator else ''}"
        floor = ".".join(map(str, min(source.binary.min_os for source in group))).removesuffix(".0")
        floors.setdefault(platform, floor)
        tree |= under(f"{folder}/{stem}.framework", _framework(group, floor))
        libraries.append(
            {
                "BinaryPath": f"{stem}.framework/{_inner_folder(system)}{stem}",
                "LibraryIdentifier": folder,
                "LibraryPath": f"{stem}.framework",
                "SupportedArchitectures": archs,
                "SupportedPlatform": platform,
                **({"SupportedPlatformVariant": "simulator"} if simulator else {}),
            }
        )
    listing = {"AvailableLibraries": libraries, "CFBundlePackageType": "XFWK", "XCFrameworkFormatVersion": "1.0"}
    tree["Info.plist"] = Entry(plistlib.dumps(listing))
    name = f"{stem}-{options.name or ('ios-' if options.release_layout else '') + 'xcframework'}-{version}.zip"
    write = partial(write_zip, under(f"{stem}.xcframework", tree))
    yield with_checksum(
        Artifact(name, write, lambda sha256: {"Package.swift": _package(stem, name, sha256, floors, options.url)})
    )


def _inner_folder(system: str) -> str:
    return "Versions/A/" if system == "macos" else ""


def _framework(group: Sequence[Source], floor: str) -> Tree:
    first = group[0]
    stem, system = first.stem, first.target.system
    number = first.manifest.version.partition("-")[0]
    plist = {
        "CFBundleExecutable": stem,
        "CFBundleIdentifier": f"com.microsoft.{stem}",
        "CFBundleInfoDictionaryVersion": "6.0",
        "CFBundleName": stem,
        "CFBundlePackageType": "FMWK",
        "CFBundleShortVersionString": number,
        "CFBundleSupportedPlatforms": [_PLATFORMS[system]],
        "CFBundleVersion": number,
        "LSMinimumSystemVersion" if system == "macos" else "MinimumOSVersion": floor,
    }
    headers = {name: entry for source in reversed(group) for name, entry in source.flat_headers().items()}
    resources = {"Info.plist": Entry(plistlib.dumps(plist)), **under("Licenses", first.tree("licenses/"))}
    code = {
        stem: Entry(machedit.fat({source.target.arch: _slice(source) for source in group}), not first.static),
        "Modules/module.modulemap": Entry(_module_map(first, sorted(headers)).encode()),
        **under("Headers", headers),
    }
    if system != "macos":
        return code | resources
    tops = {name.partition("/")[0] for name in (*code, "Resources")}
    links = {name: Entry(link=f"Versions/Current/{name}") for name in tops} | {"Versions/Current": Entry(link="A")}
    return under("Versions/A", code | under("Resources", resources)) | links


def _slice(source: Source) -> bytes:
    binary, system = source.binary, source.target.system
    with (source.path / source.manifest.library).open("rb") as file:
        file.seek(binary.offset)
        data = file.read(binary.size)
    if source.static:
        return data
    if outside := [n for n in binary.needed if not n.startswith(_SYSTEM_FOLDERS) and ".framework/" not in n]:
        raise RequestError(f"{source} needs {outside[0]}, which a framework cannot hold. Use a build without it.")
    name = f"@rpath/{source.stem}.framework/{_inner_folder(system)}{source.stem}"
    try:  # a device's copy is signed when the app is
        return machedit.renamed(data, name, sign=binary.arch == "arm64" and system != "ios")
    except FormatError as error:
        raise RequestError(f"The library in {source} cannot become a framework: {error}.") from error


def _module_map(source: Source, headers: Sequence[str]) -> str:
    """Swift imports the C API. The other headers are C++, or parts of it."""
    api = PRODUCTS[source.manifest.product].header
    lines = [f'{"" if name == api or "_provider_factory" in name else "textual "}header "{name}"' for name in headers]
    for flag in source.system_libraries:
        lines.append(f'link "{flag[2:]}"' if flag.startswith("-l") else f'link framework "{flag.rpartition(",")[2]}"')
    body = "".join(f"  {line}\n" for line in (*lines, "export *"))
    return f"framework module {source.stem.replace('-', '_')} {{\n{body}}}\n"


def _package(stem: str, archive: str, sha256: str, floors: dict[str, str], url: str | None) -> str:
    platforms = ", ".join(f'.{name.replace("os", "OS")}("{floor}")' for name, floor in floors.items())
    if url:
        address = re.sub(r'["\\\s]', lambda match: f"%{ord(match[0]):02X}", f"{url.rstrip('/')}/{archive}")
        place = f'url: "{address}",\n            checksum: "{sha256}"'
    else:
        place = f'path: "{archive}"\n            // Once it is published, name its url, and checksum: "{sha256}"'
    return f"""// swift-tools-version:5.6
import PackageDescription

let package = Package(
    name: "{stem}",
    platforms: [{platforms}],
    products: [.library(name: "{stem}", targets: ["{stem}"])],
    targets: [
        .binaryTarget(
            name: "{stem}",
            {place}
        )
    ]
)
"""
