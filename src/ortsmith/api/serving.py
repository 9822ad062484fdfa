"""`worker`: compiles for other machines' builds."""

import ipaddress
import os
from collections.abc import Sequence

from ortsmith.api.arguments import explained, host_target, parse_targets
from ortsmith.builder import distributed, toolchain
from ortsmith.builder.run import jobs_for
from ortsmith.builder.toolchain import Tools
from ortsmith.config import load_settings
from ortsmith.errors import BuildError, RequestError
from ortsmith.model.request import BuildRequest
from ortsmith.prefix.context import Context
from ortsmith.system.process import run
from ortsmith.system.report import Reporter


def serve(
    targets: Sequence[str], listen: str, port: int, allow: Sequence[str], jobs: int | None, reporter: Reporter
) -> None:
    """Until it is stopped. A client that is allowed can run code here, through the compiler's options."""
    try:
        local = ipaddress.ip_address(listen).is_loopback
        networks = [str(ipaddress.ip_network(network, strict=False)) for network in allow or [listen] * local]
    except ValueError as error:
        raise RequestError(f"{error}. --listen and --allow take numbers, such as 10.0.0.2 and 10.0.0.0/24.") from None
    host, requests = host_target(), [BuildRequest(target) for target in parse_targets(targets)]
    if not networks:
        raise RequestError("Whoever may send jobs can run code on this machine. Name those machines with --allow.")
    if not host or host.system != "linux" or any(toolchain.kind_of(request) != "pinned" for request in requests):
        raise RequestError("A worker runs on Linux, and serves linux-x64 and linux-arm64. Choose those with -t.")
    if os.geteuid() == 0:
        raise RequestError("distccd does not compile as root. Run the worker as another user.")
    program, context = distributed.require("distccd"), Context(load_settings(), reporter)
    with explained(), context.store.in_use():
        tools = {r.target: Tools("pinned", host, context.conda.install(toolchain.specs(r, host)), {}) for r in requests}
        for target, each in tools.items():
            toolchain.name_compilers(each, target)
        slots = jobs or jobs_for(requests[0])
        reporter.note(f"Serving. Build with --worker {listen}:{port}/{slots}")
        options = [f"--listen={listen}", f"--port={port}", f"--jobs={slots}", *(f"--allow={n}" for n in networks)]
        outcome = run(
            [program, "--daemon", "--no-detach", "--log-stderr", "--log-level=notice", *options],
            env={"DISTCC_CMDLIST": str(distributed.allowed_compilers(context, tools))},
            watch=lambda line: reporter.detail(line.rstrip()),
        )
    raise BuildError(f"distccd ended: {outcome.output.strip()[-400:]}")
