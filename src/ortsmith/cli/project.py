"""The commands that read `ortsmith.toml`."""

import sys
from pathlib import Path
from typing import Any

import click

from ortsmith.cli import options, render
from ortsmith.cli.progress import Console

_project = click.option(
    "-C", "--project", metavar="PATH", type=options.PATH, help="The project file or its folder. [default: the nearest]"
)
_version = click.option("--version", metavar="V", help="In place of the project's version.")


@click.command()
@click.argument("names", nargs=-1, metavar="[BUILD]...")
@_project
@options.targets
@_version
@click.option("--locked", is_flag=True, help="Refuse anything that ortsmith.lock does not pin.")
@click.option("--upgrade", is_flag=True, help="Choose the packages, commits and tools afresh.")
@click.option("--lock-only", is_flag=True, help="Write the lock, and make nothing.")
@click.option("-o", "--output", metavar="DIR", type=options.PATH, help="The folder of prefixes.")
@click.option("--dist", metavar="DIR", type=options.PATH, help="The folder of packed files.")
@click.option("--join/--no-join", default=True, help="Pack the formats that hold several builds. [default: on]")
@click.option("--one", is_flag=True, help="Make one prefix and pack nothing, as the CMake include does.")
@click.option("-j", "--jobs", type=click.IntRange(1), metavar="N", help="Compile jobs, over all builds.")
@options.offline
@options.as_json
@options.verbose
def sync(as_json: bool, verbose: bool, **arguments: Any) -> None:
    """Make all that ortsmith.toml asks for and this machine can, and write ortsmith.lock."""
    from ortsmith.api.syncing import sync

    result = sync(**arguments, reporter=Console(verbose=verbose))
    click.echo(
        render.as_json(ok=result.ok, folder=result.folder, builds=result.builds)
        if as_json
        else render.sync_text(result)
    )
    codes = {build.exit_code for build in result.builds if build.status == "failed"}
    sys.exit(codes.pop() if len(codes) == 1 else int(bool(codes)))


@click.command()
@_project
@_version
@options.offline_anyway
@options.as_json
@options.verbose_anyway
def matrix(project: str | None, version: str | None, as_json: bool) -> None:
    """Show the project's builds, each with its runner, for any CI."""
    from ortsmith.api.arguments import explained
    from ortsmith.api.matrix import bundles, jobs
    from ortsmith.project.file import load_project

    with explained():
        loaded = load_project(Path(project) if project else None, version)
        listed = jobs(loaded)
    if as_json:
        click.echo(render.as_json(version=loaded.document.version, include=listed, bundles=bundles(loaded)))
        return
    rows = [
        (job.name, job.target, ",".join(job.providers), job.method, job.runner, ",".join(job.formats)) for job in listed
    ]
    click.echo(render.table([("Build", "Target", "Providers", "How", "Runner", "Formats"), *rows]))


@click.command()
@_project
@click.option("--install", metavar="REQUIREMENT", help="The git URL or wheel to install ortsmith from.")
@options.offline_anyway
@options.verbose_anyway
def workflow(project: str | None, install: str | None) -> None:
    """Print a GitHub Actions workflow that makes and releases the project."""
    from ortsmith.api.arguments import explained
    from ortsmith.api.matrix import workflow
    from ortsmith.project.file import load_project

    with explained():
        click.echo(workflow(load_project(Path(project) if project else None), install).encode(), nl=False)


@click.command()
def cmake() -> None:
    """Print the CMake include that makes find_package work from ortsmith.toml."""
    click.echo((Path(__file__).parents[1] / "project" / "ortsmith.cmake").read_bytes(), nl=False)


@click.command()
@options.as_json
def schema(as_json: bool) -> None:
    """List the keys of ortsmith.toml. With --json, print its JSON Schema."""
    import json

    from ortsmith.project.schema import json_schema, reference

    click.echo(json.dumps(json_schema(), indent=2) if as_json else reference().rstrip())
