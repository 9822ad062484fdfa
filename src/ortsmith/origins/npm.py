"""The registry that the user's npm is set to."""

import json
import os
import re
import shutil
from base64 import b64decode
from pathlib import Path

from ortsmith.errors import NotFoundError
from ortsmith.model.versions import read_version
from ortsmith.origins.catalog import Offer, Package
from ortsmith.prefix.context import Context
from ortsmith.system.process import run


def packages(context: Context, offer: Offer, only: object = None) -> list[Package]:
    registry = _registry(context)
    _log_in(context, registry)
    listed = json.loads(context.http.index(f"{registry}/{offer.name}", "application/vnd.npm.install-v1+json"))
    found = []
    for number, release in listed["versions"].items():
        if version := read_version(number):
            algorithm, _, digest = release["dist"].get("integrity", "").partition("-")
            name = f"{offer.name}-{number}.tgz"
            url = f"{registry}/{offer.name}/-/{name}"  # a mirror's index often still names the origin's address
            sha512 = b64decode(digest).hex() if algorithm == "sha512" else ""
            found.append(Package(offer, version, name, url, sha512=sha512, sha1=release["dist"].get("shasum", "")))
    return found


def _log_in(context: Context, registry: str) -> None:
    """From `.npmrc`, since npm will not print a credential. The longest address that fits wins."""
    files = (Path(os.environ.get("NPM_CONFIG_USERCONFIG") or Path.home() / ".npmrc"), Path(".npmrc"))
    text = "\n".join(os.path.expandvars(path.read_text("utf-8-sig")) for path in files if path.is_file())
    entries = re.findall(r"^\s*(//\S+/):(_authToken|_auth)\s*=\s*\"?([^\s\"]+)", text, re.MULTILINE)
    for address, kind, secret in sorted(entries, key=lambda entry: len(entry[0])):
        if f"{registry}/".partition(":")[2].startswith(address):
            context.http.authorize(registry, f"{'Basic' if kind == '_auth' else 'Bearer'} {secret}")


def _registry(context: Context) -> str:
    if mirror := context.settings.mirrors.get("npm"):
        return mirror
    npm = shutil.which("npm")
    answer = run([npm, "config", "get", "registry"]).output.split() if npm else []
    for word in reversed(answer):
        if word.startswith("http"):
            return word.rstrip("/")
    raise NotFoundError("npm is not installed. Install it, or set ORTSMITH_NPM_URL.")
