# Included after upstream's project() call.
# It adjusts upstream's targets from outside, so that no source file needs a patch.
include_guard(GLOBAL)
set(ORTSMITH_DIR "${CMAKE_CURRENT_LIST_DIR}")
get_filename_component(ORTSMITH_ROOT "${ORTSMITH_DIR}" DIRECTORY)
include("${ORTSMITH_DIR}/settings.cmake")

# The library never runs flatc.
if("FLATC" IN_LIST ORTSMITH_AIDS)
  set(FLATBUFFERS_BUILD_FLATC OFF CACHE BOOL "" FORCE)
endif()

if(NOT "HOOK" IN_LIST ORTSMITH_AIDS)
  return()
endif()
# These targets are built as upstream declares them.
include("${ORTSMITH_DIR}/spared.cmake")

# Flags go in as options: upstream writes CMAKE_CXX_FLAGS into the library's build-info string.
if("COMPILE_FLAGS" IN_LIST ORTSMITH_AIDS)
  foreach(flag IN LISTS ORTSMITH_COMPILE_FLAGS)
    if(NOT flag MATCHES "^-[wW]")  # a spared target still needs a new compiler's warnings off
      set(flag "$<$<NOT:$<BOOL:$<TARGET_PROPERTY:ORTSMITH_SPARED>>>:${flag}>")
    endif()
    add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX,ASM,OBJC,OBJCXX>:${flag}>")
  endforeach()
endif()
# Upstream asks the compiler about thirty warnings, one after another. All are off, except under nvcc.
if("COMPILE_FLAGS" IN_LIST ORTSMITH_AIDS AND "-w" IN_LIST ORTSMITH_COMPILE_FLAGS AND "SPEEDUPS" IN_LIST ORTSMITH_AIDS
   AND PROJECT_NAME STREQUAL "onnxruntime" AND NOT onnxruntime_USE_CUDA)
  file(STRINGS "${CMAKE_SOURCE_DIR}/CMakeLists.txt" asked REGEX "^ *check_cxx_compiler_flag\\(-W[a-z0-9-]+ HAS_[A-Z0-9_]+\\)")
  string(REGEX MATCHALL "HAS_[A-Z0-9_]+" answers "${asked}")
  foreach(answer IN LISTS answers)
    set(${answer} OFF)
  endforeach()
endif()
if("LINK_FLAGS" IN_LIST ORTSMITH_AIDS)
  add_link_options(${ORTSMITH_LINK_FLAGS})
endif()

set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

# Code that is not position-independent goes into a static archive only: skip the shared library's link.
if(NOT ORTSMITH_PIC)
  foreach(language C CXX)
    set(CMAKE_${language}_CREATE_SHARED_LIBRARY "\"${CMAKE_COMMAND}\" -E touch <TARGET>")
  endforeach()
  set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
endif()

function(ortsmith_speed_up how target)
  if(NOT target IN_LIST ORTSMITH_SPARED)
    cmake_language(CALL ortsmith_${how} ${target} ${ARGN})
  endif()
endfunction()

function(ortsmith_cold target letter)
  target_compile_options(${target} PRIVATE "$<$<CONFIG:Release,RelWithDebInfo>:-O$<IF:$<CXX_COMPILER_ID:Clang>,${letter},s>>")
endfunction()

function(ortsmith_precompiled_but target)
  target_include_directories(${target} PRIVATE "${ORTSMITH_ROOT}")
  if(THREADS_HAVE_PTHREAD_ARG)  # some targets get it only from the second configure on, and Clang minds a difference
    target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-pthread>")
  endif()
  if(ARGN)
    set_source_files_properties(${ARGN} TARGET_DIRECTORY ${target} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
  endif()
endfunction()

function(ortsmith_borrow target lender)
  if(NOT lender IN_LIST ORTSMITH_SPARED)
    target_precompile_headers(${target} REUSE_FROM ${lender})
    ortsmith_precompiled_but(${target} ${ARGN})
  endif()
endfunction()

function(ortsmith_precompile target header)
  target_precompile_headers(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:<${header}$<ANGLE-R>>")
  ortsmith_precompiled_but(${target} ${ARGN})
  # A precompiled header holds its build folder's path. ccache hashes this file in its place, and
  # still checks each header inside it, since they are all in the compiler's dependency list.
  get_target_property(folder ${target} BINARY_DIR)
  foreach(suffix pch gch)
    file(CONFIGURE OUTPUT "${folder}/CMakeFiles/${target}.dir/cmake_pch.hxx.${suffix}.sum" CONTENT "${header}")
  endforeach()
endfunction()

function(ortsmith_batch target batch)
  set_source_files_properties(${ARGN} TARGET_DIRECTORY ${target} PROPERTIES HEADER_FILE_ONLY ON)
  target_include_directories(${target} PRIVATE "${ORTSMITH_ROOT}")
  target_sources(${target} PRIVATE "${batch}")
endfunction()

function(ortsmith_flags_of target source batch)
  foreach(property COMPILE_FLAGS COMPILE_OPTIONS COMPILE_DEFINITIONS INCLUDE_DIRECTORIES SKIP_PRECOMPILE_HEADERS)
    get_property(value SOURCE "${source}" TARGET_DIRECTORY ${target} PROPERTY ${property})
    set_property(SOURCE "${batch}" TARGET_DIRECTORY ${target} PROPERTY ${property} "${value}")
  endforeach()
endfunction()

function(ortsmith_types target source folder)
  set_source_files_properties("${source}" TARGET_DIRECTORY ${target} PROPERTIES INCLUDE_DIRECTORIES "${folder}")
endfunction()

function(ortsmith_keep_dead_code target)
  set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES -Wl,--no-gc-sections)
endfunction()

function(ortsmith_adjust folder)
  get_property(targets DIRECTORY "${folder}" PROPERTY BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    set_property(TARGET ${target} PROPERTY COMPILE_WARNING_AS_ERROR OFF)
    if(target IN_LIST ORTSMITH_SPARED)
      set_property(TARGET ${target} PROPERTY ORTSMITH_SPARED ON)
    endif()
    if(NOT ORTSMITH_PIC)
      set_property(TARGET ${target} PROPERTY POSITION_INDEPENDENT_CODE OFF)
    endif()
    # Upstream strips while it links for Android, which would leave no symbols to keep.
    set_property(TARGET ${target} PROPERTY LINK_FLAGS_RELEASE "")
    set_property(TARGET ${target} PROPERTY LINK_FLAGS_MINSIZEREL "")
    # It also leaves paths unquoted in its link flags.
    get_property(flags TARGET ${target} PROPERTY LINK_FLAGS)
    if(flags AND NOT WIN32)
      string(REPLACE "${ORTSMITH_ROOT}" "\"${ORTSMITH_ROOT}\"" flags "${flags}")
      set_property(TARGET ${target} PROPERTY LINK_FLAGS "${flags}")
    endif()
  endforeach()
  get_property(folders DIRECTORY "${folder}" PROPERTY SUBDIRECTORIES)
  foreach(below IN LISTS folders)
    ortsmith_adjust("${below}")
  endforeach()
endfunction()

# A minimal build compiles the AVX-512 kernels and never chooses them, so a transformer takes half as long again.
function(ortsmith_keep_avx512)
  get_target_property(sources onnxruntime_mlas SOURCES)
  if(NOT sources MATCHES "SgemmKernelAvx512F")
    return()
  endif()
  set(mlas "${ONNXRUNTIME_ROOT}/core/mlas/lib")
  set_property(SOURCE "${mlas}/platform.cpp" "${mlas}/convsym.cpp" APPEND PROPERTY COMPILE_OPTIONS -UORT_MINIMAL_BUILD)
  if(EXISTS "${mlas}/q4gemm_avx512.cpp")  # which the chooser then names
    target_sources(onnxruntime_mlas PRIVATE "${mlas}/q4gemm_avx512.cpp")
    if(NOT MSVC)
      set_property(SOURCE "${mlas}/q4gemm_avx512.cpp"
                   PROPERTY COMPILE_OPTIONS -mfma -mavx512f -mavx512vnni -mavx512bw -mavx512dq -mavx512vl)
    endif()
  endif()
endfunction()

function(ortsmith_finish)
  if("AVX512" IN_LIST ORTSMITH_AIDS AND onnxruntime_MINIMAL_BUILD AND TARGET onnxruntime_mlas)
    ortsmith_keep_avx512()
  endif()
  ortsmith_adjust("${CMAKE_SOURCE_DIR}")
  if("SPEEDUPS" IN_LIST ORTSMITH_AIDS)
    include("${ORTSMITH_DIR}/speedups.cmake")
  endif()
endfunction()
cmake_language(DEFER CALL ortsmith_finish)
