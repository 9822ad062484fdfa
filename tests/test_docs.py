"""Runs the `sh` and `python` blocks of each page in order, in a folder that has what they speak of."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from support import models
from support.packages import library, zipped
from support.tools import sh, write

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WRAPPER = """
ortsmith() {
  case "$*" in
    worker*) set -- "$@" --help ;;
    build*" "-t" "*|build*--model*|build*genai*|build*--worker*|build*--remote-cache*) set -- "$@" --dry-run ;;
  esac
  command ortsmith "$@"
}
"""
"""What takes a real source or another machine is only planned here. Tests of their own run it."""


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text("utf-8"))


@pytest.fixture
def props(mini, real, monkeypatch, tmp_path):
    for command in ("init -q", "add .", "commit -qm .", "tag v1.21.0"):
        sh("git", "-C", "source", "-c", "user.name=t", "-c", "user.email=t@example.test", *command.split())
    monkeypatch.setenv("ORTSMITH_SOURCE_URL", (tmp_path / "source").as_uri())
    monkeypatch.setenv("CONAN_HOME", str(tmp_path / "conan"))
    shutil.copytree("source", "onnxruntime")
    shutil.copytree(Path(__file__).with_name("fixtures") / "mini-genai", "onnxruntime-genai")
    shutil.copytree(real("1.23.2").path, "vendor/ort", symlinks=True)
    write("app-release.apk", zipped({"lib/arm64-v8a/libonnxruntime.so": library(real("1.32.0", "android-arm64"))}))
    write("main.c", "#include <onnxruntime_c_api.h>\nint main(void) { return !OrtGetApiBase(); }\n")
    capi = ".venv/lib/python3.11/site-packages/onnxruntime/capi"
    write(f"{capi}/libonnxruntime.so.1.23.2", library(real("1.23.2")).read_bytes())
    for name in ("include/ort_genai_c.h", "lib/cmake/onnxruntime-genai/onnxruntime-genaiConfig.cmake"):
        write(f"core/{name}", "")
    models.one_operator(Path("model.onnx"))
    models.many("models", 2)


@pytest.mark.registry
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "(?:sh|python)")], ids=lambda page: page.name)
def test_a_pages_commands_run(page, props, monkeypatch, tmp_path):
    if page.name == "settings.md":  # it empties the cache
        monkeypatch.setenv("ORTSMITH_CACHE", str(tmp_path / "cache"))
    for text in blocks(page, "toml"):
        write("ortsmith.toml", text)
    assert sh("bash", "-euc", WRAPPER + "".join(blocks(page, "sh")) + "echo ran").endswith("ran\n")
    for text in blocks(page, "python"):
        assert "onnxruntime-linux-x64-1.23.2.tgz" in sh(sys.executable, "-c", text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"(?m)^#+ (.+)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_the_manual_has_every_rule_and_command(cli):
    from ortsmith.checks.rules import RULES

    text = "".join(page.read_text("utf-8") for page in PAGES)
    assert [rule for rule in RULES if f"| `{rule}`" not in text] == []
    commands = re.findall(r"(?m)^  (\w+)  ", cli("--help").stdout)
    assert len(commands) > 10
    assert [name for name in commands if f"ortsmith {name}" not in text] == []


@pytest.mark.registry
def test_the_wheel_has_every_file_of_the_package():
    sh(sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", "site", ROOT)
    ours, installed = (
        {path.relative_to(top) for path in top.rglob("*") if path.is_file() and path.suffix != ".pyc"}
        for top in (ROOT / "src/ortsmith", Path("site/ortsmith"))
    )
    assert installed == ours
