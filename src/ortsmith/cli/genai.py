"""GenAI's options of `build`, and the spellings of its own build.py, so that its guide's command lines work."""

import re
from collections.abc import Callable
from typing import Any

import click

from ortsmith.cli import options as shared
from ortsmith.errors import RequestError

_RENAMED = {"--install-dir": "--output", "--prebuilt-genai-home": "--core", "--android-ndk-path": "--ndk"}
_RENAMED |= {"--apple-deploy-target": "--apple-min"}
_MEANS = {
    "--parallel": [],
    "--use-cuda": ["--provider=cuda"],
    "--use-dml": ["--provider=directml"],
    "--use-winml": ["--provider=winml"],
    "--arm64": ["--target=win-arm64"],
    "--arm64ec": ["--target=win-arm64ec"],
}
_SWITCHES = {
    "--skip-wheel": "Do not build the Python wheel.",
    "--skip-examples": "Do not build the examples.",
    "--skip-tests": "Neither build nor run the tests.",
    "--build-java": "Also build the Java SDK.",
    "--build-csharp": "Also build the C# SDK.",
    "--use-guidance": "Constrained decoding. Needs cargo.",
    "--build-apple-framework": "Build it as a framework.",
    "--android-run-emulator": "Run the Java tests on an emulator.",
}


class GuideCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Underscores become hyphens, and each value after --cmake_extra_defines becomes a -D."""
        valued = {name for p in self.params if isinstance(p, click.Option) and not p.is_flag for name in p.opts}
        words: list[str] = []
        defining = is_value = False
        for word in args:
            name, equals, value = word.partition("=")
            if is_value or not word.startswith("-"):
                words.append(f"-D{word}" if defining and not is_value and equals else word)
                is_value = False
                continue
            name = name.replace("_", "-") if name.startswith("--") else name
            name, defining = _RENAMED.get(name, name), name == "--cmake-extra-defines"
            words += [f"-D{value}"] * len(equals) if defining else _MEANS.get(name, [name + equals + value])
            is_value = name in valued and not equals
        return super().parse_args(ctx, words)


def options(command: Callable[..., Any]) -> Callable[..., Any]:
    listed = [
        *(click.option(name, is_flag=True, help=f"GenAI: {text}") for name, text in _SWITCHES.items()),
        click.option("--test-models", metavar="DIR", type=shared.PATH, help="GenAI: Also run pytest, on these models."),
        click.option("--cmake-generator", metavar="NAME", help="GenAI: CMake's generator."),
        shared.winml_sdk,
        *(click.option(name, is_flag=True, hidden=True) for name in ("--android", "--ios")),
        *(click.option(name, hidden=True) for name in ("--android-abi", "--apple-sysroot", "--osx-arch")),
    ]
    for option in reversed(listed):
        command = option(command)
    return command


def translated(given: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `ortsmith.build`."""
    from ortsmith.api.build_options import Genai

    arguments = dict(given)
    take = arguments.pop
    abi, sysroot, arch = take("android_abi"), take("apple_sysroot"), take("osx_arch")
    if take("android") or abi:
        arguments["targets"] += (f"android-{abi or 'arm64-v8a'}",)
    if take("ios"):
        if not (sysroot and arch and (sdk := re.search("iphone(os|simulator)", sysroot.lower()))):
            raise RequestError("--ios needs --apple-sysroot iphoneos or iphonesimulator, and --osx-arch. Add them.")
        arguments["targets"] += (f"{sdk[0]}-{arch}",)
    elif arch:
        arguments["targets"] += (f"osx-{arch}",)
    arguments["genai"] = Genai(
        wheel=not take("skip_wheel"),
        examples=not take("skip_examples"),
        tests=not take("skip_tests"),
        java=take("build_java"),
        csharp=take("build_csharp"),
        guidance=take("use_guidance"),
        apple_framework=take("build_apple_framework"),
        android_emulator=take("android_run_emulator"),
        winml_sdk_version=take("winml_sdk_version"),
        generator=take("cmake_generator"),
        test_models=take("test_models"),
    )
    return arguments
