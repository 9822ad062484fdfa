"""The plan for a request, of either product."""

from collections.abc import Callable

from ortsmith.builder import plan_genai, plan_ort
from ortsmith.builder.plan import Plan
from ortsmith.builder.toolchain import Tools
from ortsmith.builder.workspace import Workspace
from ortsmith.model.products import ORT
from ortsmith.model.request import BuildRequest
from ortsmith.model.versions import Version


def plan_for(
    request: BuildRequest,
    version: Version | None,
    tools: Tools,
    workspace: Workspace,
    *,
    accepts: Callable[[str], bool] | None = None,
    our_protoc: bool = True,
) -> Plan:
    if request.product == ORT:
        plan = plan_ort.make_plan(request, version, tools, workspace, accepts=accepts, our_protoc=our_protoc)
    else:
        plan = plan_genai.make_plan(request, version, tools, workspace)
    plan.defines |= dict(define.split("=", 1) for define in request.defines)
    return plan
