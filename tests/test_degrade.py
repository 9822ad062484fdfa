"""A build gives up what does not fit its source, and nothing else. On the miniature tree, with the real toolchain."""

import hashlib
import os
import re
from pathlib import Path

import pytest

import ortsmith
from ortsmith import BuildError
from ortsmith.builder.source import deps
from ortsmith.builder.source import edits as quirks
from ortsmith.builder.speed.scan import clash, scan
from ortsmith.config import load_settings
from ortsmith.context import Context
from ortsmith.spec.request import Request
from ortsmith.spec.targets import TARGETS
from support.mini import CLEAN, build, compiled, edit, reported
from support.packages import library, tarred, tree, zipped
from support.tools import sh, write

LISTS = "source/cmake/CMakeLists.txt"
SCHEMA = """
if(NOT ONNX_CUSTOM_PROTOC_EXECUTABLE)
  add_library(libprotobuf STATIC answer.cc version.cc)
  add_executable(protoc main.cc)
  target_link_libraries(protoc libprotobuf)
  set(ONNX_CUSTOM_PROTOC_EXECUTABLE protoc)
endif()
target_sources(libprotobuf-lite PRIVATE version.cc)
add_custom_command(OUTPUT schema.pb.cc COMMAND ${ONNX_CUSTOM_PROTOC_EXECUTABLE} --version > said
                   COMMAND sed "s/.* 33$/int schema;/" said > schema.pb.cc VERBATIM)
add_library(onnx_proto STATIC schema.pb.cc)
"""


@pytest.fixture
def source(mini, unlearnt):
    """With no batch that fails, so that a test pays only for its own misfit."""
    write("source/src/kernels/d_shadowed.cc", "int Shadowed() { return 20; }\n")


def append(name, text):
    write(name, Path(name).read_text() + text + "\n")


def pin(server, name, path, data=None):
    """With no data, the address is dead."""
    if data:
        server.add(path, data)
    rows = [row for row in Path("source/cmake/deps.txt").read_text().splitlines() if not row.startswith(f"{name};")]
    row = f"{name};{server.url}{path};{hashlib.sha1(data or name.encode()).hexdigest()}"
    write("source/cmake/deps.txt", "\n".join([*rows, row]))


def newer_protobuf(server, path="/protobuf-33.6.tar.gz"):
    """Only the output of its own version of protoc compiles."""
    append("deps/protobuf/CMakeLists.txt", SCHEMA)
    write("deps/protobuf/version.cc", "int Version() { return 33; }\n")
    write(
        "deps/protobuf/main.cc",
        '#include <cstdio>\nint Version();\nint main() { printf("libprotoc %d\\n", Version()); }',
    )
    append(LISTS, "target_link_libraries(onnxruntime_session PRIVATE onnx_proto)")
    pin(server, "protobuf", path, (zipped if path.endswith(".zip") else tarred)(tree("deps/protobuf", "top/")))


def without(prefix):
    return prefix.manifest.build.get("without")


def log():
    return Path("tree/build.log").read_text()


def learnt(cache):
    return [path for path in cache.glob("ortsmith-v1/compiler/*") if path.is_file()]


@pytest.mark.registry
@pytest.mark.usefixtures("source")
class TestBuilds:
    def test_a_newer_protobuf_gets_the_protoc_that_deps_txt_names(self, server):
        newer_protobuf(server)
        for name in ("protoc_linux_x64", "protoc_linux_aarch64"):
            pin(server, name, f"/{name}.zip", zipped({"bin/protoc": "#!/bin/sh\necho libprotoc 33\n"}))
        prefix = build(deps=None)
        assert (reported(prefix), without(prefix), "main.cc" in log(), "FAILED" in log()) == (CLEAN, None, False, False)
        assert "libprotobuf-lite-answer" in log()

    def test_without_that_protoc_the_full_library_is_compiled_beside_lite(self, server, notes):
        newer_protobuf(server)
        pin(server, "protoc_linux_x64", "/gone.zip")
        assert reported(build(deps=None, reporter=notes)) == CLEAN
        assert ("libprotobuf.dir/version.cc" in log(), "FAILED" in log()) == (True, False)
        assert "without protoc_linux_x64" in notes.text

    def test_a_protoc_that_does_not_fit_is_withdrawn_and_that_is_remembered(self, server, notes):
        newer_protobuf(server, "/v21.12.zip")
        assert without(build(deps=None)) == "the ready-made protoc"
        assert reported(build(deps=None, clean=True, reporter=notes)) == CLEAN
        assert ("FAILED" in log(), notes.text.count("Building without the ready-made protoc")) == (False, 1)

    def test_plain_has_no_speed_up_and_is_proven(self, server):
        newer_protobuf(server, "/v21.12.zip")
        prefix = build(deps=None, plain=True)
        assert (reported(prefix), prefix.manifest.proofs[0].status, "FAILED" in log()) == (CLEAN, "passed", False)
        assert not any(word in log() for word in (".batch.cc", "cmake_pch", ".empty.cc"))
        assert "onnxruntime_USE_TELEMETRY:UNINITIALIZED=OFF" in Path("tree/Release/CMakeCache.txt").read_text()

    def test_a_files_own_flags_keep_it_from_a_batch_unless_they_only_silence_a_warning(self):
        for name, flag in (("quiet", "-Wno-parentheses"), ("defined", "-DOWN=1"), ("passed_on", "-Wp,-DOWN=1")):
            write(f"source/src/kernels/f_{name}.cc", f"int {name}_() {{ return {'OWN' if '1' in flag else 0}; }}\n")
            file = f"${{root}}/src/kernels/f_{name}.cc"
            append(LISTS, f"set_source_files_properties({file} PROPERTIES COMPILE_FLAGS {flag})")
        assert (reported(build()), "FAILED" in log()) == (CLEAN, False)
        assert sorted(re.findall(r"/f_(\w+)\.cc\.o", "".join(compiled()))) == ["defined", "passed_on"]

    def test_files_with_the_same_flags_of_their_own_share_a_batch_and_no_precompiled_header(self):
        write("source/src/core/framework/op_kernel.h", "#pragma once\n#define PRECOMPILED\n")
        for name in ("one", "two"):
            text = f"#ifdef PRECOMPILED\n#error\n#endif\nint {name}() {{ return OWN; }}\n"
            write(file := f"source/src/kernels/f_{name}.cc", text)
            append(LISTS, f"set_source_files_properties(${{root}}/../{file} PROPERTIES COMPILE_FLAGS -DOWN=1)")
        assert reported(build()) == CLEAN
        assert re.findall(r"\b(f_\w+)[\w-]*(\.batch)?\.cc\.o", "".join(compiled())) == [("f_one", ".batch")]

    @pytest.mark.parametrize(("own", "headers"), [("-Wextra", 1), ("-pthread", 1), ("-DOWN", 2), ("-fno-rtti", 2)])
    def test_libraries_share_a_precompiled_header_only_where_it_means_the_same(self, own, headers):
        text = "#pragma once\n#ifdef OWN\n#define SEEN 1\n#else\n#define SEEN 0\n#endif\n"
        write("source/src/core/framework/op_kernel.h", text)
        for number in range(3):
            write(f"source/src/util/u{number}.cc", f"static_assert(SEEN == {int(own == '-DOWN')});\n")
        append(LISTS, "file(GLOB files ${root}/src/util/*)\nadd_library(onnxruntime_util ${files})")
        append(LISTS, "find_package(Threads)\ntarget_include_directories(onnxruntime_util PRIVATE ${root}/src)")
        append(LISTS, f"target_compile_options(onnxruntime_util PRIVATE {own})")
        append(LISTS, "target_link_libraries(onnxruntime_providers PRIVATE onnxruntime_util)")
        assert reported(build()) == CLEAN
        assert not re.search(r"FAILED.*(u\d\.cc|cmake_pch)", log())
        assert len(set(re.findall(r"onnxruntime_\w+\.dir/cmake_pch\.hxx\.pch$", log(), re.MULTILINE))) == headers

    def test_a_library_that_cannot_use_a_precompiled_header_is_not_asked_to_lend_one(self):
        write("source/src/util.cc", "#define _OWN\n#include <vector>\n")
        append(LISTS, "add_library(onnxruntime_util ${root}/src/util.cc)")
        append(LISTS, "target_link_libraries(onnxruntime_providers PRIVATE onnxruntime_util)")
        prefix = build()
        assert (reported(prefix), without(prefix), "FAILED" in log()) == (CLEAN, None, False)
        assert "onnxruntime_providers.dir/cmake_pch.hxx.pch" in log()

    def test_a_using_directive_reaches_no_other_file_of_its_batch(self):
        opens = "#include <cstdlib>\n#include <algorithm>\nusing namespace std;\nint {}() {{ return min(1, 2); }}\n"
        for name in ("first", "second"):
            write(f"source/src/kernels/0_{name}.cc", opens.format(name))
        write("source/src/kernels/0_third.cc", "int third() { return 3; }\n")
        assert reported(build()) == CLEAN
        batches = [re.findall(r"(\w+)\.cc", path.read_text()) for path in Path("tree/ortsmith").glob("*.batch.cc")]
        assert [files[-1] for files in batches if "0_third" in files] == ["0_first"]
        assert not any({"0_first", "0_second"}.intersection(files[:-1]) for files in batches)

    @pytest.mark.parametrize("plain", [False, True])
    def test_the_compiler_is_not_asked_about_warnings_that_are_off(self, plain):
        asked = "check_cxx_compiler_flag(-Wparentheses HAS_WARNING)\ncheck_cxx_compiler_flag(-Wl,-zdefs HAS_LINKING)"
        append(LISTS, f"include(CheckCXXCompilerFlag)\n{asked}")
        build(update=True, plain=plain)
        assert re.findall(r"Performing Test (HAS_\w+) - ", log()) == ["HAS_WARNING"] * plain + ["HAS_LINKING"]

    def test_a_file_that_is_seldom_linked_comes_back_alone_and_unannounced(self, notes):
        files = {"prefilter": "int Filter() { return 0; }", "set": "int SEEN(Se, t)() { return 0; }", "re2": ""}
        for name, text in files.items():
            write(f"source/src/re2/{name}.cc", f"#define SEEN(a, b) a##b\n{text}\n")
        append(LISTS, "file(GLOB files ${root}/src/re2/*)\nadd_library(re2 ${files})")
        append(LISTS, "target_link_libraries(onnxruntime_providers PRIVATE re2)")
        for function, added in (("Number", ["re2"]), ("Filter", ["prefilter"]), ("Set", ["set"])):
            append("source/src/kernels/a_overload.cc", f"int {function}(); int uses_{function} = {function}();")
            assert reported(build(reporter=notes)) == CLEAN
            assert re.findall(r"src/re2/(\w+)\.cc\.o", "".join(compiled())) == added
        assert not re.search("withdrawn from (?![cd]_)", notes.text)

    def test_a_hook_that_stops_configuring_is_withdrawn_alone(self, notes):
        append(LISTS, "get_directory_property(options LINK_OPTIONS)\nif(options)\n  message(FATAL_ERROR no)\nendif()")
        edit("source/src/kernels/e_rest.cc", "int an_error_by_default{static_cast<long>(Number())};", "")
        prefix = build(reporter=notes)
        assert (without(prefix), prefix.manifest.proofs[0].status) == ("ortsmith's CMake hook", "passed")
        assert notes.text.count("Building without ortsmith's CMake hook") == 1

    def test_an_edit_that_does_not_fit_is_withdrawn(self):
        code = "int __builtin_ia32_tpause_of(int, int);\n#define __builtin_ia32_tpause(a, b) a + b\n"
        write("source/onnxruntime/core/common/spin_pause.cc", code + "int pause = __builtin_ia32_tpause(1, 2);\n")
        append(LISTS, "target_sources(onnxruntime_session PRIVATE ${root}/onnxruntime/core/common/spin_pause.cc)")
        assert without(build()) == "the edit of onnxruntime/core/common/spin_pause.cc"

    def test_a_failure_that_names_no_batch_costs_only_its_target_the_speed_ups(self, notes):
        write("source/src/cold.cc", "#ifdef __OPTIMIZE_SIZE__\n#error not for size\n#endif\n")
        append(LISTS, "add_library(re2 STATIC ${root}/src/cold.cc)\ntarget_link_libraries(onnxruntime PRIVATE re2)")
        prefix = build(reporter=notes)
        assert (reported(prefix), without(prefix), ".batch.cc" in log()) == (CLEAN, None, True)
        assert "withdrawn from re2." in notes.text

    def test_files_with_flags_of_their_own_share_a_batch_only_with_their_like(self, notes):
        kinds = {"a": 0, "b": 0, "c": 0, "d": 1, "e": 2, "f": 1, "g": 2}
        for name, kind in kinds.items():
            write(f"source/src/{name}.cc", f"#if KIND != {kind}\n#error wrong flags\n#endif\nint of_{name};\n")
        append(LISTS, f"add_library(onnxruntime_mlas STATIC {' '.join(f'${{root}}/src/{name}.cc' for name in kinds)})")
        append(LISTS, "set_property(SOURCE ${root}/src/d.cc ${root}/src/f.cc PROPERTY COMPILE_FLAGS -DKIND=1)")
        append(LISTS, "set_property(SOURCE ${root}/src/e.cc ${root}/src/g.cc PROPERTY COMPILE_OPTIONS -DKIND=2)")
        append(LISTS, "target_link_libraries(onnxruntime PRIVATE onnxruntime_mlas)")
        build(reporter=notes)
        batches = sorted(Path("tree/ortsmith").glob("onnxruntime_mlas-*.batch.cc"))
        assert ["".join(re.findall(r"(\w)\.cc", batch.read_text())) for batch in batches] == ["abc", "df", "eg"]
        assert ("FAILED" in log(), "withdrawn" in notes.text) == (False, False)

    def test_a_clash_within_one_file_is_still_the_sources_own_error(self):
        append("source/src/kernels/e_rest.cc", "int twice = 1;\nint twice = 2;")
        with pytest.raises(BuildError, match=r"e_rest\.cc.*redefinition of 'twice'"):
            build()

    def test_a_batch_that_loses_a_definition_is_dissolved(self):
        for name, function in (("one", "One"), ("two", "Two")):
            write(f"source/src/{name}.h", f"#ifndef GUARD\n#define GUARD\n#define HAS_{function}\n#endif\n")
            write(
                f"source/src/{name}.cc",
                f'#include "{name}.h"\n#ifdef HAS_{function}\nint {function}() {{ return 0; }}\n#endif\n',
            )
        append(LISTS, "add_library(re2 STATIC ${root}/src/one.cc ${root}/src/two.cc)")
        append(LISTS, "target_link_libraries(onnxruntime_session PRIVATE re2)")
        edit("source/src/api.cc", "return Patched();", "int Two(); return Patched() + Two();")
        assert reported(build()) == CLEAN

    def test_the_avx512_fix_is_withdrawn_where_it_names_a_kernel_that_is_not_built(self):
        mlas = "source/onnxruntime/core/mlas/lib"
        chooser = "int MlasNew();\nint Choose() {\n#ifndef ORT_MINIMAL_BUILD\nMlasNew();\n#endif\nreturn 0; }\n"
        write(f"{mlas}/platform.cpp", chooser)
        write(f"{mlas}/SgemmKernelAvx512F.S", "")
        append(LISTS, "set(ONNXRUNTIME_ROOT ${root}/onnxruntime)\nfile(GLOB mlas ${ONNXRUNTIME_ROOT}/core/mlas/lib/*)")
        append(LISTS, "add_library(onnxruntime_mlas ${mlas})\nadd_compile_definitions(ORT_MINIMAL_BUILD)")
        append(LISTS, "target_link_libraries(onnxruntime_session PRIVATE onnxruntime_mlas)")
        edit("source/src/api.cc", "return Patched();", "int Choose(); return Patched() + Choose();")
        assert without(build(defines="onnxruntime_MINIMAL_BUILD=ON")) == "the fix that keeps AVX-512"

    def test_a_flag_that_the_linker_refuses_is_withdrawn(self):
        refuses = '#!/bin/sh\ncase "$*" in *relro*) echo "error: linker command failed"; exit 1;; esac\nexec "$@"\n'
        (launcher := write("launcher", refuses).absolute()).chmod(0o755)
        assert without(build(defines=f"CMAKE_CXX_LINKER_LAUNCHER={launcher}")) == "ortsmith's linker flags"

    def test_mistakes_in_the_source_fail_at_once_and_teach_nothing(self, shared_cache):
        append("source/src/kernels/kernels.h", "int mistake = misspelt;")
        with pytest.raises(BuildError, match="misspelt"):
            build(jobs=1)
        assert log().count("FAILED") <= 3
        append(LISTS, "no_such_command()")
        with pytest.raises(BuildError, match="no_such_command"):
            build()
        assert (log().count("Configuring incomplete"), os.path.exists("tree/Release/.ninja_log")) == (2, True)
        assert learnt(shared_cache) == []

    def test_renamed_targets_and_an_object_library_give_a_whole_static_archive(self):
        text = Path(LISTS).read_text().replace("(onnxruntime ", "(ort ").replace("project(ort ", "project(onnxruntime ")
        text = text.replace("onnxruntime_session STATIC", "onnxruntime_session OBJECT")
        write(LISTS, text + "set_target_properties(ort PROPERTIES OUTPUT_NAME onnxruntime)\n")
        prefix = build(static=True)
        assert (reported(prefix), sh("nm", "-gj", "--defined-only", library(prefix))) == (CLEAN, "OrtGetApiBase\n")

    def test_nothing_is_left_out_of_a_link_that_would_not_miss_it(self):
        edit(LISTS, " -Wl,--no-undefined", "")
        edit("source/src/kernels/e_rest.cc", "return MINI_NUMBER;", "int Seldom(); return Seldom();")
        assert reported(build()).startswith("1.21.0+42.35.129")
        assert any("seldom_linked" in line for line in compiled())

    def test_an_unknown_dependency_is_fetched_when_asked_for_and_always_exported(self, server, tmp_path):
        pin(server, "needless", "/Sdk/1.721.3")
        pin(server, "new-lib", "/new/1.2", zipped({"top/CMakeLists.txt": f"# {tmp_path}"}))
        append(LISTS, "FetchContent_Declare(new ${from_new-lib})\nFetchContent_MakeAvailable(new)")
        assert reported(build(deps=None)) == CLEAN
        assert [path for path, _ in server.requests] == ["/protobuf.zip", "/new/1.2"]
        ortsmith.build(source="source", export_deps="exported")
        assert sorted(os.listdir("exported")) == ["new-lib.zip", "protobuf.zip"]


@pytest.mark.parametrize(
    ("address", "ours"),
    [
        ("refs/tags/v21.12.zip", True),
        ("protobuf-3.21.12.tar.gz", True),
        ("protobuf-33.6.tar.gz", False),
        ("v1.12.zip", False),
        ("main.zip", False),
    ],
)
def test_our_protoc_is_only_for_our_protobuf(address, ours):
    assert deps.takes_our_protoc(deps.parse(f"protobuf;https://example.test/{address};0")) == ours


def test_eigen_is_taken_as_gitlab_serves_it_today():
    archive = "https://gitlab.com/libeigen/eigen/-/archive"
    [later] = deps.parse(f"eigen;{archive}/1d8b82b0/eigen.zip;5ea4d05e62d7f954a46b3213f9b2535bdd866803")
    assert "51982be81bbe52572b54180454df11a3ece9a934" in later.hashes
    [first] = deps.parse(f"eigen;{archive}/3.4/eigen-3.4.zip;ee201b07085203ea7bd8eb97cbcb31b07cfa3efb")
    assert first.version == "e7248b26a1ed53fa030c5c459f7ea095dfd276ac"
    assert "32b145f525a8308d7ab1c09388b2e288312d8eba" in first.hashes


def test_stocking_serves_an_offline_build_and_bears_a_dead_address(fresh_cache, server, monkeypatch):
    monkeypatch.delenv("ORTSMITH_DEPS_URL")
    context = Context(load_settings(), None)
    data = {name: zipped({"top/file": name}) for name in ("protobuf", "new", "protoc_win64", "cutlass", "gone")}
    rows = [f"{name};{server.add(f'/{name}.zip', data[name])};{hashlib.sha1(data[name]).hexdigest()}" for name in data]
    del server.files["/gone.zip"]
    listed, request = deps.parse("\n".join(rows)), Request(TARGETS["linux-x64"])
    assert [dependency.name for dependency in deps.expected(listed, request)] == ["protobuf"]
    assert [d.name for d in deps.stock(context, listed, [request])] == ["protobuf", "new", "protoc_win64"]


def test_a_file_that_leaves_a_pair_of_includes_open_can_only_end_a_batch():
    opened = "#include <google/protobuf/port_def.inc>\nint f() { return 0; }\n"
    assert (scan(opened).last, scan(opened + '#include "google/protobuf/port_undef.inc"\n').last) == (True, False)


@pytest.mark.parametrize(
    ("macro", "header", "first_hand"),
    [
        ("FORCE_INLINE", "<stdlib.h>", False),
        ("HAS_PMR", "<type_traits>  // and more", False),
        ("NDEBUG", "<cassert>", True),
        ("_USE_MATH_DEFINES", "<cmath>", True),
        ("private", "<sstream>", True),
        ("NOMINMAX", "<windows.h>", True),
        ("EIGEN_USE_THREADS", "<Eigen/Core>", True),
        ("HAS_PMR", '"vector"', True),
    ],
)
def test_a_macro_keeps_a_file_from_the_precompiled_header_only_if_a_header_may_heed_it(macro, header, first_hand):
    assert scan(f"#define {macro} 1\n#include {header}\n#include <vector>\n").configures_headers == first_hand


def test_a_specialisation_shares_no_batch_with_a_use_of_its_template():
    defines = scan(
        "#define PARSE(T) \\\n  template <> \\\n  std::vector<T> Parse(const Proto* p) { return {}; }\nPARSE(int)"
    )
    assert (clash(defines, scan("auto a = Parse<int>(0);")), clash(defines, scan("Proto* b;"))) == (True, False)


@pytest.mark.registry
def test_the_edits_fit_the_real_source(real_source):
    folder = real_source("--no-deps") / "onnxruntime"
    found = {
        Path(e.file).name: len(re.findall(e.pattern, (folder / e.file).read_bytes()))
        for e in quirks.EDITS
        if (folder / e.file).exists()
    }
    assert (found["softmax_kernel_neon_fp16.cpp"], found["build.py"], found["onnxruntime_external_deps.cmake"]) == (
        4,
        1,
        1,
    )
