"""The registry that the user's npm is set to."""

import json
import shutil
from base64 import b64decode

from ortsmith.errors import NotFoundError
from ortsmith.model.versions import read_version
from ortsmith.origins.catalog import Offer, Package
from ortsmith.prefix.context import Context
from ortsmith.system.process import run


def packages(context: Context, offer: Offer, only: object = None) -> list[Package]:
    registry = _registry(context)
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


def _registry(context: Context) -> str:
    if mirror := context.settings.mirrors.get("npm"):
        return mirror
    npm = shutil.which("npm")
    answer = run([npm, "config", "get", "registry"]).output.split() if npm else []
    for word in reversed(answer):
        if word.startswith("http"):
            return word.rstrip("/")
    raise NotFoundError("npm is not installed. Install it, or set ORTSMITH_NPM_URL.")
