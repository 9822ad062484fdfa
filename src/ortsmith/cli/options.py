"""The options that several commands share."""

import click

version = click.argument("version", required=False)
targets = click.option("-t", "--target", "targets", multiple=True, metavar="NAME", help="A target. Repeatable.")
providers = click.option(
    "-p", "--provider", "providers", multiple=True, metavar="NAME", help="An execution provider. Repeatable."
)
output = click.option(
    "-o",
    "--output",
    metavar="DIR",
    help="The prefix, or with several targets a folder for them. [default: ./onnxruntime-VERSION-TARGET]",
)
origin = click.option("--origin", metavar="NAME", help="Only this origin: pypi, maven, npm, nuget, github or conda.")
offline = click.option("--offline", is_flag=True, help="Use only the cache.")
# Shared options, for the commands on which they change nothing.
offline_anyway = click.option("--offline", is_flag=True, hidden=True, expose_value=False)
verbose_anyway = click.option("-v", "--verbose", is_flag=True, hidden=True, expose_value=False)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
verbose = click.option("-v", "--verbose", is_flag=True, help="Show each request and each line of a build.")
