"""distcc, icecream and sccache-dist on every 16th batch of a finished build: what stays on this machine, and the time.

Usage, as root: unshare --net engines.py BUILD_DIR. Build it with workers, so that it has no precompiled headers.
Needs distcc, icecc, sccache, sccache-dist and bwrap on PATH.
"""

import os
import shlex
import shutil
import socket
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import psutil
from measure import heading, machine, measure, row

from support.tools import serving, sh, write

LOCAL = "127.0.0.1"


def distcc(stack: ExitStack, compiler: Path):
    options = f"--daemon --no-detach --listen={LOCAL} --allow={LOCAL} --user=nobody".split()
    stack.enter_context(serving(3632, "distccd", *options, env={"DISTCC_CMDLIST": str(listing(compiler))}))
    return ["distcc"], {"DISTCC_HOSTS": f"{LOCAL},lzo", "DISTCC_FALLBACK": "0", "DISTCC_DIR": WORK}, None


def listing(compiler: Path) -> Path:
    return write(WORK / "compilers", f"{compiler}\n")


def icecream(stack: ExitStack, compiler: Path):
    sh("icecc-create-env", compiler, cwd=WORK)
    stack.enter_context(serving(8765, "icecc-scheduler"))
    stack.enter_context(serving(10245, "iceccd", "-s", LOCAL, "-b", WORK / "icecc", "-m2"))
    variables = {"ICECC_VERSION": next(WORK.glob("*.tar.gz")), "ICECC_TEST_REMOTEBUILD": "1"}
    return ["icecc"], variables, None


def sccache(stack: ExitStack, compiler: Path):
    token, scheduler = 'type = "token", token = "t"', f'scheduler_url = "http://{LOCAL}:10600"'
    builder = f'type = "overlay", build_dir = "{WORK}/builds", bwrap_path = "{shutil.which("bwrap")}"'
    configs = {
        "scheduler": f'public_addr = "{LOCAL}:10600"\nclient_auth = {{{token}}}\nserver_auth = {{{token}}}',
        "server": f'public_addr = "{LOCAL}:10501"\n{scheduler}\ncache_dir = "{WORK}/toolchains"\n'
        f"builder = {{{builder}}}\nscheduler_auth = {{{token}}}",
    }
    for port, (role, text) in zip((10600, 10501), configs.items(), strict=True):
        config = write(WORK / f"{role}.toml", text)
        stack.enter_context(serving(port, "sccache-dist", role, "--config", config, env={"SCCACHE_NO_DAEMON": "1"}))
    client = write(WORK / "client.toml", f'[dist]\n{scheduler}\ncache_dir = "{WORK}/client"\nauth = {{{token}}}')
    variables = {"SCCACHE_CONF": str(client), "SCCACHE_DIR": str(WORK / "objects")}
    foreground = {"SCCACHE_START_SERVER": "1", "SCCACHE_NO_DAEMON": "1"}
    server = stack.enter_context(serving(4226, "sccache", env=variables | foreground))
    stack.callback(lambda: print(sh("sccache", "--show-stats"), file=sys.stderr))
    return ["sccache"], variables, psutil.Process(server.pid)  # which preprocesses


def main(build: Path) -> None:
    if [name for _, name in socket.if_nameindex() if psutil.net_if_stats()[name].isup]:
        sys.exit("icecream calls out to every network. Run this under `unshare --net`.")
    sh("ip", "link", "set", "lo", "up")
    os.chdir(build / "Release")
    lines = sh(build / "tools/bin/ninja", "-t", "commands", "onnxruntime").splitlines()
    first, *commands = [shlex.split(line)[1:] for line in lines if line.endswith(".batch.cc")][::16]
    print(machine())
    heading("Engine", "First job", f"{len(commands)} more, in turn", "CPU on this machine")
    for engine in (None, distcc, icecream, sccache):
        with ExitStack() as stack:
            launcher, variables, helper = engine(stack, Path(first[0])) if engine else ([], {}, None)
            start = measure([*launcher, *first], variables)
            before = sum(helper.cpu_times()[:4]) if helper else 0
            costs = [measure([*launcher, *command], variables) for command in commands]
            cpu = sum(cost.cpu for cost in costs) + (sum(helper.cpu_times()[:4]) if helper else 0) - before
            times = start.wall, sum(cost.wall for cost in costs), cpu
            row(engine.__name__ if engine else "none", *(f"{seconds:.1f} s" for seconds in times))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        (WORK := Path(folder)).chmod(0o1777)  # the daemons are other users
        main(Path(sys.argv[1]).resolve())
