"""Runs the programs that the tests need."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures"


def lacking(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is missing: scripts/test installs it")


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            lacking(program)


def sh(*command, check=True, env=None, **options):
    need(str(command[0]))
    env = {**os.environ, **(env or {})}
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=env, **options)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done.stdout if check else done


def write(path, data):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in Path(folder).rglob("*") if p.is_file()}
