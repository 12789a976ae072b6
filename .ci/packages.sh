# The steps of .ci/run that install the package as users do.

# A new environment with that version of Python.
environment() {
  [ -d "$BUILD/python$1" ] || micromamba create -q -y -p "$BUILD/python$1" -c conda-forge "python=$1" pip
  "$BUILD/python$1/bin/python" -m venv --clear "$BUILD/env$1"
}

step_packages() {
  # Inside the checkout, so that the compiler cache knows the unpacked sources.
  local -x TMPDIR=$BUILD/tmp
  rm -rf "$BUILD/dist" "$TMPDIR"
  mkdir -p "$TMPDIR"
  "$BIN/python" -m build --outdir "$BUILD/dist" . >/dev/null # An sdist, then a wheel from that.
  PATH=$BIN:$PATH auditwheel repair --wheel-dir "$BUILD/dist/repaired" "$BUILD"/dist/*.whl
  environment 3.12
  for source in "$BUILD"/dist/repaired/*.whl "$BUILD"/dist/*.tar.gz "git+file://$ROOT"; do
    install "$BUILD/env3.12/bin" "$source"
    (cd / && "$BUILD/env3.12/bin/ortops" verify "$ROOT/tests/data/v1/CrfDecoding.onnx" --allow-fixed-axes \
      --inputs "$ROOT/tests/data/v1/CrfDecoding.inputs.npz" --expected "$ROOT/tests/data/v1/CrfDecoding.outputs.npz")
    "$BUILD/env3.12/bin/pip" uninstall -q -y ortops
  done
}

install_wheel() {
  environment "$1"
  install "$BUILD/env$1/bin" "$(echo "$BUILD"/dist/repaired/*.whl)[test]" "${@:2}"
}

# test_wheel PYTHON MARKS. The other tests do not depend on these versions.
test_wheel() {
  "$BUILD/env$1/bin/pip" list 2>/dev/null | grep -E '^(numpy|onnx)'
  "$BUILD/env$1/bin/pytest" -q -r fE -p no:cacheprovider -m "$2" | tail -n 30
}

step_oldest() {
  install_wheel 3.10 onnxruntime==1.18.0 onnx==1.19.0 onnx-ir==1.2.0 numpy==1.26.0 ml-dtypes==0.5.0 protobuf==4.25.1 \
    tokenizers==0.20.0
  test_wheel 3.10 "not slow or opsets"
}

# Also without onnxruntime-extensions.
step_newest() {
  install_wheel 3.13
  "$BUILD/env3.13/bin/pip" uninstall -q -y onnxruntime-extensions
  test_wheel 3.13 "not slow"
}
