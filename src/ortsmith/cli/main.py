"""The commands. Each imports its work when it runs, so that `--help` and a cache hit stay quick."""

import gc
import io
import os
import signal
import sys
from typing import Any

import click

from ortsmith import __version__
from ortsmith.cli import build, options, pack, project, render
from ortsmith.cli.progress import Console
from ortsmith.errors import OrtsmithError
from ortsmith.system.text import megabytes, printable, redact


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="ortsmith")
def cli() -> None:
    """Gets, builds, checks and packs ONNX Runtime and ONNX Runtime GenAI for any target."""


for command in (
    build.command,
    build.worker,
    pack.pack,
    pack.recipe,
    project.sync,
    project.matrix,
    project.workflow,
    project.cmake,
    project.schema,
):
    cli.add_command(command)


@cli.command()
@options.version
@options.targets
@options.providers
@options.product
@options.output
@options.origin
@click.option(
    "--from", "from_path", metavar="PATH", type=options.PATH, help="A folder, archive, wheel or Python environment."
)
@click.option("--cuda", type=int, metavar="MAJOR", help="The CUDA major version. Implies -p cuda.")
@options.ort
@options.ort_home
@options.winml_sdk
@options.offline
@options.as_json
@options.verbose
def get(as_json: bool, verbose: bool, **arguments: Any) -> None:
    """Get a prebuilt ONNX Runtime, and print its prefix."""
    from ortsmith.api.getting import get

    prefixes = get(**arguments, reporter=Console(verbose=verbose))
    click.echo(render.as_json(prefixes=prefixes) if as_json else "\n".join(str(prefix.path) for prefix in prefixes))


@cli.command()
@click.argument("paths", nargs=-1, required=True, type=options.PATH)
@options.targets
@options.providers
@click.option("--glibc", metavar="V", help="The oldest glibc that the input has to run on.")
@click.option("--header", metavar="FILE", type=options.PATH, help="A public C header to compare the exports with.")
@click.option("--run", is_flag=True, help="Run an inference. This executes the input's code.")
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="FILE|DIR",
    type=options.PATH,
    help="Run this model, or generate with this GenAI model. Repeatable.",
)
@click.option("--timeout", type=float, default=120, metavar="SECONDS", help="For each run. [default: 120]")
@options.offline_anyway
@options.as_json
@options.verbose
def check(as_json: bool, verbose: bool, **arguments: Any) -> None:
    """Find what would break in a prefix, folder, library or archive."""
    from ortsmith.api.checking import check

    report = check(**arguments, reporter=Console(verbose=verbose))
    click.echo(render.as_json(ok=report.ok, **vars(report)) if as_json else render.report_text(report))
    sys.exit(0 if report.ok else 1)


@cli.command("list")
@options.version
@options.targets
@options.providers
@options.product
@options.origin
@options.offline
@options.as_json
@options.verbose
def list_(as_json: bool, verbose: bool, **arguments: Any) -> None:
    """Show the versions, targets and providers that each origin has."""
    from ortsmith.api.inventory import available

    rows = available(**arguments, reporter=Console(verbose=verbose))
    cells = [
        (
            r.origin,
            r.package + ("" if r.verified else " (unverified)"),
            r.version,
            ",".join(r.providers),
            " ".join(r.targets),
        )
        for r in rows
    ]
    heading = ("Origin", "Package", "Version", "Providers", "Targets")
    click.echo(render.as_json(packages=rows) if as_json else render.table([heading, *cells]))


@cli.command()
@click.argument("prefix", type=options.PATH)
@click.option(
    "--shell",
    type=click.Choice(["sh", "fish", "powershell"], case_sensitive=False),
    default="powershell" if os.name == "nt" else "sh",
    help="The syntax to print.",
)
@options.offline_anyway
@options.as_json
@options.verbose_anyway
def env(prefix: str, shell: str, as_json: bool) -> None:
    """Print the variables that point CMake, pkg-config, Cargo and the loader at a prefix."""
    from ortsmith.api.inventory import environment

    values = environment(prefix)
    click.echo(render.as_json(variables=values) if as_json else render.shell_lines(values, shell))


@cli.command()
@options.offline_anyway
@options.as_json
@options.verbose_anyway
def doctor(as_json: bool) -> None:
    """Show what this machine can build and run, and which copies of ONNX Runtime it would load."""
    from ortsmith.api.machine import doctor

    found = doctor()
    click.echo(render.as_json(**vars(found)) if as_json else render.diagnosis_text(found))


@cli.command()
@click.option("--prune", is_flag=True, help="Remove what has not been used for --days.")
@click.option("--days", type=click.FloatRange(0), default=30, help="0 removes everything. [default: 30]")
@options.offline_anyway
@options.as_json
@options.verbose_anyway
def cache(prune: bool, days: float, as_json: bool) -> None:
    """Show the cache's size, and prune it. The prefixes that you were given do not depend on it."""
    from ortsmith.api.inventory import cache

    root, sizes = cache(days if prune else None)
    rows = [(name, megabytes(size)) for name, size in {**sizes, "total": sum(sizes.values())}.items() if size]
    text = f"{root}\n{render.table(rows) or 'empty'}"
    click.echo(render.as_json(path=root, bytes=sum(sizes.values()), parts=sizes) if as_json else text)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a pipe on Windows would take only its code page's letters
            stream.reconfigure(encoding="utf-8", errors="surrogateescape")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a cancelled job stops its compilers too
    try:
        cli(prog_name="ortsmith")
    except OrtsmithError as error:
        click.echo(f"error: {printable(redact(str(error)))}", err=True)
        sys.exit(error.exit_code)
    finally:
        gc.freeze()  # spares the exit a last collection
