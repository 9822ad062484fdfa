"""Works out a build's entry in the lock, without making it, so that any host gives the same."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec

from ortsmith.api.getting import get_into, parse_requests
from ortsmith.api.pairing import parse_choice, runtime_for
from ortsmith.api.phases import local_inputs
from ortsmith.api.results import IN_STORE
from ortsmith.builder import deps, toolchain
from ortsmith.builder.source import resolve_source
from ortsmith.builder.staging import Overlay
from ortsmith.checks.models.files import Trials, find_models
from ortsmith.errors import RequestError, UnavailableError
from ortsmith.model.manifest import Input
from ortsmith.model.products import ORT, PRODUCTS
from ortsmith.model.request import BuildRequest, GetRequest, SourceRequest
from ortsmith.model.targets import Target
from ortsmith.model.versions import Version, parse_wish
from ortsmith.prefix.context import Context, Pins
from ortsmith.project.file import Build, Project
from ortsmith.project.lock import Entry, Lock, Toolchain, request_of
from ortsmith.project.runners import hosts_of

_PACKAGES = ("library", "headers", "license", "companion")
_CONDA_HOSTS = {
    "linux-x64": "linux-64",
    "linux-arm64": "linux-aarch64",
    "osx-arm64": "osx-arm64",
    "osx-x86_64": "osx-64",
    "win-x64": "win-64",
}


def get_request(build: Build) -> list[GetRequest]:
    options = build.options
    return parse_requests(
        options.version, [build.target], options.providers, options.product, options.cuda, options.origin
    )


def build_request(build: Build) -> BuildRequest:
    """As much of it as decides the tools and the dependencies."""
    options = build.options
    request = BuildRequest(build.target, options.providers, product=PRODUCTS[options.product])
    return request._replace(glibc=options.glibc, toolchain=options.toolchain)


def pins_of(entry: Entry | None) -> Pins:
    return Pins(tuple(given for given in entry.inputs if given.role.endswith(_PACKAGES)) if entry else ())


def commit_of(entry: Entry | None) -> str | None:
    return next((given.name for given in entry.inputs if given.origin == "git"), None) if entry else None


def resolve(context: Context, project: Project, build: Build, old: Entry | None) -> Entry:
    """What `old` pins stays, if it is for the same request. The user's own files are read again."""
    old = old if old and old.request == request_of(build) else None
    if build.options.build:
        pinned = Context(context.settings, context.reporter, pins_of(old))
        return Entry(request_of(build), tuple(_source_inputs(pinned, project, build, old)))
    if old:
        return old
    [prefix] = get_into(context, get_request(build), {build.target: IN_STORE}, ort=build.options.ort)
    return Entry(request_of(build), prefix.manifest.inputs)


def toolchains_of(build: Build) -> list[tuple[Target, tuple[str, ...]]]:
    hosts = hosts_of(build) if build.options.build else []
    for host in (host for host in hosts if host.name not in _CONDA_HOSTS):
        raise RequestError(f"{host} is no machine to build on. In `hosts`, choose from {', '.join(_CONDA_HOSTS)}.")
    return [(host, toolchain.specs(build_request(build), host)) for host in hosts]


def resolve_tools(context: Context, host: Target, requires: tuple[str, ...], lock: Lock) -> Toolchain:
    if (known := lock.toolchain(host.name, requires)) and (known.packages or context.settings.offline):
        return known
    packages = context.conda.solve(requires, _CONDA_HOSTS[host.name])
    if not packages and not known:
        context.reporter.note(f"The channel has no tools for {host}, so the lock pins only their versions.")
    return Toolchain(host.name, requires, packages)


def difference(old: Entry | None, new: Entry) -> str:
    if old is None:
        return "is not in the lock"
    if old.request != new.request:
        return "has other options than the lock was written for"
    changed = [given.name for given in (*new.inputs, *old.inputs) if given not in old.inputs or given not in new.inputs]
    return (
        f"has another {changed[0]} than the lock pins" if changed else "has its inputs in another order than the lock"
    )


def _source_inputs(context: Context, project: Project, build: Build, old: Entry | None) -> Iterator[Input]:
    options, request = build.options, build_request(build)
    files = [project.path(name) for name in (*options.patches, *options.models, *filter(None, [options.deps]))]
    for path in (path for path in files if not path.exists()):
        raise RequestError(f"{path} is not there. Check the path, which starts from the project file's folder.")
    wanted = SourceRequest(
        parse_wish(options.version, request.product.oldest),
        project.location(options.source),
        commit_of(old) or options.ref,
        options.source_sha256,
        tuple(map(project.path, options.patches)),
        project.path(options.deps).resolve() if options.deps else None,
        request.product,
    )
    source = resolve_source(context, wanted)
    models = find_models(map(project.path, options.models), context.store)
    for given in local_inputs(context, wanted, source, Trials(models, (), {}, None)):
        own_folder = given.origin == "folder"  # whose name differs from one checkout to the next
        yield msgspec.structs.replace(given, name=given.role) if own_folder else given
    if not wanted.deps:
        with context.store.scratch() as scratch:
            listed = deps.expected(deps.parse(Overlay(source, wanted.patches, scratch).deps_text), request)
        fetched = deps.fetch(context, listed)
        yield from deps.as_inputs(context, {dependency: fetched[dependency.name] for dependency in listed})
    yield from _runtimes(context, build, source.version, converts=bool(models))


def _runtimes(context: Context, build: Build, version: Version, *, converts: bool) -> list[Input]:
    """The prebuilt runtimes that a source build uses: GenAI's own, or those that convert and judge its models."""
    options, prefixes = build.options, []
    if options.product != ORT.name:
        choice = parse_choice(options.ort, None, None)
        prefixes.append(runtime_for(context, choice, version, build.target, options.providers, None))
    for target in dict.fromkeys([*hosts_of(build), build.target]) if converts else ():
        with suppress(*(() if target in hosts_of(build) else (UnavailableError,))):
            request = GetRequest(parse_wish(str(version._replace(pre=""))), target)
            prefixes += get_into(context, [request], {target: IN_STORE})
    inputs = {(given.role, given.name): given for prefix in prefixes for given in prefix.manifest.inputs}
    return [msgspec.structs.replace(given, role=f"runtime {given.role}") for given in inputs.values()]
