# The steps of .ci/run that build the C++.

HEADERS=$BUILD/onnxruntime/include/onnxruntime/core/session
ENTRY_POINTS=(OrtopsInstructionSets OrtopsRun OrtopsSignatures RegisterCustomOps)

# configure FOLDER OPTIONS...
configure() {
  local launcher
  launcher=$(command -v ccache || true)
  cmake -S . -B "$BUILD/$1" -DORTOPS_WERROR=ON -DCMAKE_CXX_COMPILER_LAUNCHER="$launcher" \
    "${@:2}" >/dev/null
}

# compile FOLDER TARGETS...
compile() {
  cmake --build "$BUILD/$1" --target "${@:2}" >/dev/null
}

step_abi() {
  c++ -std=c++17 -fsyntax-only -Wall -Werror -Wno-ignored-attributes -Icsrc -isystem "$HEADERS" \
    tests/native/abi_check.cc
}

check_symbols() {
  local library=$1
  diff <(nm -D --defined-only "$library" | cut -d' ' -f3) \
    <(printf '%s\n' "${ENTRY_POINTS[@]}")
  if readelf -d "$library" | grep -iE 'NEEDED.*(python|onnx)'; then return 1; fi

  # The linker may pick a shared function's copy from any instruction set, so the vector loops must
  # have none. Nor may they have code that runs when the library loads.
  local symbols
  symbols=$(find "$BUILD/library" -name '*.simd.cc.o' -exec nm --defined-only {} +)
  [ -n "$symbols" ]
  if grep -E ' [TW] |_GLOBAL__sub_I' <<<"$symbols"; then return 1; fi
}

check_c_host() {
  local library=$1
  local runtime
  runtime=$(echo .venv/lib/python*/site-packages/onnxruntime/capi/libonnxruntime.so.*)
  ln -sf "$ROOT/$runtime" "$BUILD/library/libonnxruntime.so.1"
  local serve=$BUILD/library/serve
  cc -Wall -Wextra -Werror -isystem "$HEADERS" docs/examples/serve.c "$runtime" -o "$serve"
  diff <(LD_LIBRARY_PATH=$BUILD/library "$serve" "$library" docs/examples/decoder.onnx) - <<'EOF'
path: 0 0 1
error: CrfDecoding: lengths[0] is 9, but emission has 3 steps
EOF
}

# CMake alone, the exported symbols, and a host with no Python.
step_library() {
  configure library -DCMAKE_CXX_COMPILER=g++ # As the package's build names it, for the cache.
  compile library ortops
  check_symbols "$BUILD/library/libortops.so"
  check_c_host "$BUILD/library/libortops.so"
}

step_aarch64() {
  configure aarch64 -DORTOPS_TESTS=ON -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
    -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++
  compile aarch64 all
  local emulator=(qemu-aarch64 -L /usr/aarch64-linux-gnu)
  "${emulator[@]}" "$BUILD/aarch64/tests/native/fast_paths"
  "${emulator[@]}" "$BUILD/aarch64/tests/native/random_cases" 2000
}

# Runs Python with the sanitized library.
with_address_sanitizer() {
  local sanitizer standard_library
  sanitizer=$(clang++ -print-file-name="libclang_rt.asan-$(uname -m).so")
  standard_library=$(c++ -print-file-name=libstdc++.so)
  LD_PRELOAD="$sanitizer $standard_library" ASAN_OPTIONS=detect_leaks=0 \
    ORTOPS_LIBRARY=$BUILD/address/libortops.so "$@"
}

# Under AddressSanitizer and UBSan, on every instruction set: the fast paths, the op model and every
# case table. The same build serves step_fuzz_kernels.
step_address() {
  local emulate=ON
  if grep -q avx512dq /proc/cpuinfo; then emulate=OFF; fi
  configure address -DORTOPS_TESTS=ON -DORTOPS_EMULATE_512=$emulate -DORTOPS_FUZZER=ON \
    -DORTOPS_SANITIZE=address,undefined -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_CXX_FLAGS_RELEASE=-O1 \
    -DCMAKE_CXX_FLAGS="-fsanitize=fuzzer-no-link -fno-sanitize-coverage=trace-cmp,stack-depth"
  compile address all
  "$BUILD/address/tests/native/fast_paths"
  with_address_sanitizer "$BIN/python" tests/native/op_model.py "$BUILD/address/libortops.so"
  with_address_sanitizer "$BIN/pytest" -q -n 2 tests/ops/test_cases.py -m native | tail -n 30
}

step_fuzz_kernels() {
  "$BUILD/address/tests/native/fuzz_kernels" -seed=1 -runs=8000 -max_len=160 -len_control=0 \
    -artifact_prefix="$BUILD/" 2>&1 | tail -n 20
}

# Threads share the same memory on every instruction set, so one is enough.
step_thread() {
  configure thread -DORTOPS_TESTS=ON -DORTOPS_WIDE_VECTORS=OFF -DORTOPS_SANITIZE=thread \
    -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_CXX_FLAGS_RELEASE=-O1
  compile thread random_cases
  # ThreadSanitizer's memory layout does not fit every kernel's address randomisation.
  setarch "$(uname -m)" -R "$BUILD/thread/tests/native/random_cases" 2000
}
