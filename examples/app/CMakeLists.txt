cmake_minimum_required(VERSION 3.19)
project(similar VERSION 1.0 LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)
set(MODEL "" CACHE PATH "The folder with all-MiniLM-L6-v2's model.onnx and vocab.txt")

include(ortsmith.cmake)  # from `ortsmith cmake`
find_package(onnxruntime REQUIRED)

add_executable(similar main.cc)
target_link_libraries(similar PRIVATE onnxruntime::onnxruntime)
target_link_options(similar PRIVATE "$<$<BOOL:${MINGW}>:-static-libgcc;-static-libstdc++>")
onnxruntime_bundle(similar DESTINATION .)

foreach(name model.onnx vocab.txt)
  file(REAL_PATH "${MODEL}/${name}" real)
  install(FILES "${real}" DESTINATION . RENAME ${name})
endforeach()
install(TARGETS similar DESTINATION .)
install(DIRECTORY "${onnxruntime_DIR}/../../../licenses" DESTINATION .)
