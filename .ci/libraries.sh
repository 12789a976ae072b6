# The step of .ci/run that works with other people's libraries. It needs the step "install".

# flair and optimum need an older transformers than .venv has, so they get an environment. Behind its
# own packages it sees those of .venv, which spares a second torch and a second build of ortops.
step_libraries() {
  local bin=$BUILD/libraries/bin
  local purelib='import sysconfig; print(sysconfig.get_path("purelib"))'
  "$BIN/python" -m venv "$BUILD/libraries"
  echo "import site; site.addsitedir('$("$BIN/python" -c "$purelib")')" >"$("$bin/python" -c "$purelib")/main.pth"
  install "$bin" --no-warn-conflicts flair==0.15.1 stanza==1.15.1 allennlp-light==1.0.0 TorchCRF==1.1.0 \
    fastembed==0.10.0 "sentence-transformers<6" optimum-onnx==0.1.0 presidio-analyzer==2.2.366 spacy==3.8.21
  # Of these two, only the module with the CRF is loaded.
  install "$bin" --no-deps adaseq==0.6.6 hanlp==2.1.7
  # .venv lists pytest plugins that the older packages in front of it lack.
  PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 ORTOPS_NO_SKIPS=1 HF_HUB_OFFLINE=1 \
    "$bin/python" -m pytest -q -p xdist.plugin -p no:cacheprovider tests/torch/libraries
}
