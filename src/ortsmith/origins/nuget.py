"""A NuGet v3 feed."""

import json
from base64 import b64decode
from contextlib import suppress
from typing import Any

from ortsmith.errors import NotFoundError
from ortsmith.model.versions import read_version
from ortsmith.origins.catalog import Offer, Package
from ortsmith.prefix.context import Context

_SERVICE_INDEX = "https://api.nuget.org/v3/index.json"


def packages(context: Context, offer: Offer, only: object = None) -> list[Package]:
    name = offer.name.lower()
    folder = f"{_resource(context, 'PackageBaseAddress/3.0.0')}/{name}"
    return [
        Package(offer, version, file := f"{name}.{number}.nupkg", f"{folder}/{number}/{file}")
        for number in map(str.lower, _read(context, f"{folder}/index.json")["versions"])
        if (version := read_version(number))
    ]


def with_hash(context: Context, package: Package) -> Package:
    """The hash is in the feed's catalog, which a private feed may not have."""
    name, number, _ = package.url.split("/")[-3:]
    with suppress(NotFoundError):
        leaf = _read(context, f"{_resource(context, 'RegistrationsBaseUrl')}/{name}/{number}.json")
        entry, package = leaf.get("catalogEntry"), package._replace(yanked=leaf.get("listed") is False)
        details = _read(context, entry) if isinstance(entry, str) else entry or {}
        if details.get("packageHashAlgorithm", "").upper() == "SHA512":
            return package._replace(sha512=b64decode(details["packageHash"]).hex())
    return package


def _resource(context: Context, kind: str) -> str:
    resources = _read(context, context.settings.mirrors.get("nuget", _SERVICE_INDEX))["resources"]
    for resource in sorted(resources, key=lambda resource: str(resource["@type"]), reverse=True):
        if str(resource["@type"]).removesuffix("/3.6.0") == kind:
            return str(resource["@id"]).rstrip("/")
    raise NotFoundError(f"The NuGet feed has no {kind} resource. Point ORTSMITH_NUGET_URL at a v3 index.json.")


def _read(context: Context, url: str) -> Any:
    return json.loads(context.http.index(url))
