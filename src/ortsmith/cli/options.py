"""The options that several commands share."""

from collections.abc import Callable
from importlib import import_module

import click

PATH = click.Path(readable=False)
"""Only for the shell's completion: the library checks each path, and words its own errors."""


def completing(module: str, table: str) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    """Completes the names in one of the model's tables."""

    def complete(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
        return [name for name in getattr(import_module(f"ortsmith.model.{module}"), table) if name.startswith(typed)]

    return complete


version = click.argument("version", required=False)
targets = click.option(
    "-t",
    "--target",
    "targets",
    multiple=True,
    metavar="NAME",
    shell_complete=completing("targets", "TARGETS"),
    help="A target. Repeatable.",
)
providers = click.option(
    "-p",
    "--provider",
    "providers",
    multiple=True,
    metavar="NAME",
    shell_complete=completing("providers", "PROVIDERS"),
    help="An execution provider. Repeatable.",
)
product = click.option(
    "--product",
    default="onnxruntime",
    metavar="onnxruntime|genai",
    shell_complete=completing("products", "PRODUCTS"),
    help="ONNX Runtime, or GenAI with it.",
)
output = click.option(
    "-o",
    "--output",
    metavar="DIR",
    type=PATH,
    help="The prefix, or with several targets a folder for them. [default: ./onnxruntime-VERSION-TARGET]",
)
origin = click.option(
    "--origin",
    metavar="NAME",
    shell_complete=completing("settings", "ORIGINS"),
    help="Only this origin: pypi, maven, npm, nuget, github or conda.",
)
ort = click.option("--ort", metavar="VERSION", help="GenAI's ONNX Runtime. [default: the one it was released with]")
ort_home = click.option("--ort-home", metavar="PATH", type=PATH, help="The same, as a prefix, folder or package.")
winml_sdk = click.option("--winml-sdk-version", metavar="V", help="With -p winml, the package that has the runtime.")
offline = click.option("--offline", is_flag=True, help="Use only the cache.")
# Shared options, for the commands on which they change nothing.
offline_anyway = click.option("--offline", is_flag=True, hidden=True, expose_value=False)
verbose_anyway = click.option("-v", "--verbose", is_flag=True, hidden=True, expose_value=False)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
verbose = click.option("-v", "--verbose", is_flag=True, help="Show each request and each line of a build.")
