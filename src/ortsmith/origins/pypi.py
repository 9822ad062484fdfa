"""PyPI, or the index that the user's pip or uv is set to."""

import configparser
import html
import json
import os
import re
import sys
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urldefrag, urljoin

from ortsmith.model.targets import TARGETS, claim_of
from ortsmith.model.versions import read_version
from ortsmith.origins.catalog import Offer, Package
from ortsmith.prefix.context import Context

_ACCEPT = "application/vnd.pypi.simple.v1+json, text/html;q=0.1"
_WHEEL = re.compile(r"[\w.]+-([^-]+)-(?:\d[^-]*-)?[^-]+-[^-]+-([^-]+)\.whl")


def packages(context: Context, offer: Offer, only: object = None) -> list[Package]:
    """One wheel for each version and platform: the first by name, so that the choice is the same everywhere."""
    page = f"{index_url(context)}/{offer.name}/"
    data = context.http.index(page, _ACCEPT)
    files = json.loads(data)["files"] if data.lstrip().startswith(b"{") else _read_html(data.decode())
    chosen: dict[tuple[str, str], dict[str, Any]] = {}
    pinned = {given.name for given in context.pins.packages}
    for file in sorted(files, key=lambda f: (f["filename"] not in pinned, bool(f.get("yanked")), str(f["filename"]))):
        if match := _WHEEL.fullmatch(file["filename"]):
            chosen.setdefault((match[1], match[2]), file)
    claims = {platform: claim_of(f"-{platform}.whl/") for _, platform in chosen}
    targets = {
        platform: frozenset(n for n, t in TARGETS.items() if claim.system and claim.admits(t.system, t.arch))
        for platform, claim in claims.items()
    }
    return [
        Package(
            offer,
            version,
            file["filename"],
            urljoin(context.http.moved.get(page, page), file["url"]),
            sha256=file["hashes"].get("sha256", ""),
            size=file.get("size") or 0,
            only_for=targets[platform],
            yanked=bool(file.get("yanked")) and file["filename"] not in pinned,
        )
        for (number, platform), file in chosen.items()
        if (version := read_version(number))
    ]


def index_url(context: Context) -> str:
    variables = ("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL")
    url = context.settings.mirrors.get("pypi") or next(filter(None, map(os.environ.get, variables)), "") or _from_pip()
    return url.rstrip("/")


def _from_pip() -> str:
    """pip's files, in its documented order, and then its default. Its own reader takes 130 ms to import."""
    name = "pip.ini" if os.name == "nt" else "pip.conf"
    home, env = Path.home(), os.environ
    folders = [
        *(Path(folder, "pip") for folder in (env.get("PROGRAMDATA"), "/etc/xdg") if folder),
        Path("/etc"),
        home / ".pip",
        home / "Library/Application Support/pip",
        Path(env.get("APPDATA") or env.get("XDG_CONFIG_HOME") or home / ".config", "pip"),
        Path(sys.prefix),
    ]
    parser = configparser.RawConfigParser(strict=False)
    if env.get("PIP_CONFIG_FILE") != os.devnull:
        parser.read([*(folder / name for folder in folders), env.get("PIP_CONFIG_FILE", "")], encoding="utf-8-sig")
    for section in ("download", "install", "global"):
        for key in ("index-url", "index_url"):
            if parser.has_option(section, key):
                return parser.get(section, key)
    from pip._internal.models.index import PyPI

    return str(PyPI.simple_url)


def _read_html(page: str) -> list[dict[str, Any]]:
    """The older form of the index, which many mirrors still serve, in the shape of the newer."""
    files = []
    for anchor in re.findall(r"<a\s((?:\"[^\"]*\"|'[^']*'|[^>\"'])*)>", page):
        if href := re.search(r"""href=["']([^"']+)""", anchor):
            url, fragment = urldefrag(html.unescape(href[1]))
            algorithm, _, digest = fragment.partition("=")
            name = unquote(url.partition("?")[0].rpartition("/")[2])
            files.append(
                {"filename": name, "url": url, "hashes": {algorithm: digest}, "yanked": "data-yanked" in anchor}
            )
    return files
