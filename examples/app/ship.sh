#!/bin/sh
# Builds the app for each target, and writes dist/similar-TARGET.tgz or .zip.
# It needs cmake, g++, g++-aarch64-linux-gnu, g++-mingw-w64-x86-64, and `hf` from huggingface-hub.
set -eu
cd "$(dirname "$0")"
hf download --quiet Xenova/all-MiniLM-L6-v2 onnx/model_quantized.onnx vocab.txt --local-dir model
cp model/onnx/model_quantized.onnx model/model.onnx
ortsmith cmake > ortsmith.cmake
ortsmith sync
mkdir -p dist

ship() {
  target=$1 archive=$2
  shift 2
  cmake -S . -B "build/$target" -DCMAKE_BUILD_TYPE=Release -DMODEL=model "$@"
  cmake --build "build/$target"
  cmake --install "build/$target" --prefix "build/similar-$target"
  ortsmith check "build/similar-$target" -t "$target"
  case $archive in
    zip) (cd build && cmake -E tar cf "../dist/similar-$target.zip" --format=zip "similar-$target") ;;
    tgz) tar czf "dist/similar-$target.tgz" -C build "similar-$target" ;;
  esac
}

ship linux-x64 tgz
ship linux-arm64 tgz -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++
ship win-x64 zip -DCMAKE_SYSTEM_NAME=Windows -DCMAKE_CXX_COMPILER=x86_64-w64-mingw32-g++
