"""One target's build: from the store if these inputs have been built, and otherwise phase by phase."""

import os
from pathlib import Path
from typing import NamedTuple

from ortsmith import __version__
from ortsmith.api.arguments import host_target
from ortsmith.api.results import Prefix, circumstances, hand_over
from ortsmith.builder import deps as dependencies
from ortsmith.builder import sdks, toolchain
from ortsmith.builder.source import Source, digest, tree_hashes
from ortsmith.builder.staging import Overlay
from ortsmith.builder.toolchain import Tools
from ortsmith.builder.workspace import Workspace
from ortsmith.errors import RequestError
from ortsmith.model.manifest import Input
from ortsmith.model.request import BuildRequest, SourceRequest
from ortsmith.prefix.context import Context
from ortsmith.system.files import file_hash, key_of

_COMPILER_VARIABLES = ("CFLAGS", "CXXFLAGS", "CPPFLAGS", "ASMFLAGS", "LDFLAGS", "CUDAFLAGS", "CPATH", "SDKROOT")


class Phases(NamedTuple):
    build: bool
    test: bool
    clean: bool
    from_store: bool
    jobs: int | None
    vectors: Path | None


def run_phases(
    context: Context,
    request: BuildRequest,
    wanted: SourceRequest,
    source: Source,
    survey: sdks.Survey,
    workspace: Workspace,
    phases: Phases,
    output: Path | None,
) -> Prefix | None:
    """None where only the update phase is asked for."""
    host, store = host_target(), context.store
    assert host is not None
    if workspace.root.is_relative_to(source.folder) and not workspace.root.is_relative_to(store.root):
        raise RequestError(f"{workspace.root} is inside the source, which is never changed. Name another --build-dir.")
    inputs = [source.input, *(Input("patch", "path", patch.name, sha256=file_hash(patch)) for patch in wanted.patches)]
    if wanted.deps:
        inputs.append(
            Input("dependencies", "folder", wanted.deps.name, sha256=digest(tree_hashes(context, wanted.deps)))
        )
    specs = toolchain.specs(request, host)
    variables = [os.environ.get(name) for name in _COMPILER_VARIABLES]
    setup = key_of(
        __version__, host, specs, survey.found, survey.versions, variables, inputs[-1].sha256 if wanted.deps else ""
    )
    compiled = key_of(request._replace(static=False), source.version, [i.sha256 for i in inputs], setup)
    key = key_of(compiled, request.static, phases.test, circumstances(request.target, request.providers))
    if phases.from_store and (prefix := hand_over(context, key, output)):
        return prefix

    from ortsmith.api.testing import seal_build
    from ortsmith.builder.finish import finish
    from ortsmith.builder.run import Build

    with store.lock("build", workspace.root), store.scratch() as scratch:
        if phases.from_store and (prefix := hand_over(context, key, output)):  # made while we waited
            return prefix
        overlay = Overlay(source, wanted.patches, scratch)
        stamp = workspace.own / "compiled"
        if phases.test and not phases.build and (phases.clean or not stamp.exists() or stamp.read_text() != compiled):
            raise RequestError(f"There is no build of these inputs in {workspace.root} to test. Add --build.")
        tools = Tools(toolchain.kind_of(request), host, context.conda.install(specs), survey.found)
        toolchain.name_compilers(tools, request.target)
        workspace.claim()
        if phases.clean:
            workspace.clean()
        if phases.build or not phases.test:
            stamp.unlink(missing_ok=True)
        workspace.log.write_bytes(b"")
        running = Build(context, request, tools, workspace, setup)
        running.configure(overlay, wanted.deps)
        if phases.build:
            running.compile(phases.jobs)
            stamp.write_text(compiled)
        elif not phases.test:
            return None
        if not wanted.deps:
            listed = dependencies.expected(dependencies.parse(overlay.deps_text), request)
            inputs += [
                Input("dependency", "download", d.name, sha256=file_hash(workspace.root / "deps" / d.filename))
                for d in listed
            ]
        contents = finish(running, source.version, inputs, scratch)
        store.discard(store.path("prefixes", key))
        store.ensure("prefixes", key, lambda into: seal_build(running, contents, into, phases.test, phases.vectors))
        return hand_over(context, key, output)
