"""`get`: a prebuilt runtime as a prefix."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from ortsmith.api.arguments import StrPath, existing, explained, outputs_for, parse_targets, split
from ortsmith.api.fetching import fetch
from ortsmith.api.results import Output, Prefix
from ortsmith.config import load_settings, parse_origin
from ortsmith.errors import RequestError
from ortsmith.model.products import ORT, parse_product
from ortsmith.model.providers import parse_providers, require_possible
from ortsmith.model.request import GetRequest
from ortsmith.model.targets import Target
from ortsmith.model.versions import parse_wish
from ortsmith.prefix.context import Context
from ortsmith.system.report import Reporter


def get(
    version: str | None = None,
    *,
    targets: str | Iterable[str] | None = None,
    providers: str | Iterable[str] | None = None,
    product: str = "onnxruntime",
    output: StrPath | None = None,
    origin: str | None = None,
    from_path: StrPath | None = None,
    cuda: int | None = None,
    ort: str | None = None,
    ort_home: StrPath | None = None,
    winml_sdk_version: str | None = None,
    offline: bool = False,
    reporter: Reporter | None = None,
) -> list[Prefix]:
    """A prefix for each target, all of one version. The arguments are the options of `ortsmith get`."""
    if origin and from_path:
        raise RequestError("--origin and --from both say where to get it. Leave one out.")
    requests = parse_requests(version, parse_targets(targets), providers, product, cuda, origin)
    with explained():
        outputs = outputs_for(output, [request.target for request in requests])
        path = None if from_path is None else existing("--from", from_path)
        context = Context(load_settings(offline=offline), reporter)
        return get_into(context, requests, outputs, path, ort, ort_home, winml_sdk_version)


def parse_requests(
    version: str | None,
    targets: Iterable[Target],
    providers: str | Iterable[str] | None,
    product: str,
    cuda: int | None,
    origin: str | None,
) -> list[GetRequest]:
    if cuda is not None and cuda < 11:
        raise RequestError(f"No release is built for CUDA {cuda}. Give --cuda the major number: 11, 12 or 13.")
    chosen = parse_product(product)
    wish = parse_wish(version, chosen.oldest)
    wanted = parse_providers([*split(providers), *(["cuda"] if cuda else [])])
    requests = [GetRequest(wish, target, wanted, cuda, origin and parse_origin(origin), chosen) for target in targets]
    for request in requests:
        require_possible(request.target, wanted, chosen)
    return requests


def get_into(
    context: Context,
    requests: list[GetRequest],
    outputs: Mapping[Target, Output],
    path: Path | None = None,
    ort: str | None = None,
    ort_home: StrPath | None = None,
    winml_sdk: str | None = None,
) -> list[Prefix]:
    if requests[0].product != ORT:
        from ortsmith.api.pairing import get_genai, parse_choice

        return get_genai(context, requests, path, parse_choice(ort, ort_home, winml_sdk), outputs)
    if ort or ort_home or winml_sdk:
        raise RequestError("--ort, --ort-home and --winml-sdk-version choose GenAI's runtime. Add --product genai.")
    return fetch(context, requests, path, outputs)
