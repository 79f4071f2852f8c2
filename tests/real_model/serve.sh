#!/usr/bin/env bash
# Serves SmolLM2-135M-Instruct through llama.cpp at http://127.0.0.1:PORT/v1, fetching both into .cache/ the first time.
# Usage: serve.sh [PORT]. Needs micromamba, and the environment that `make test` builds.
set -euo pipefail
cd "$(dirname "$0")/../.."
cache=${CAREB_TEST_CACHE:-.cache}
bin=${VENV:-.venv}/bin

if [ ! -x "$cache/llama/bin/llama-server" ]; then
  micromamba create --quiet --yes --prefix "$(mkdir -p "$cache" && cd "$cache" && pwd)/llama" \
    --channel conda-forge --override-channels 'llama.cpp=9222=cpu*'
fi
if [ ! -f "$cache/smollm.gguf" ]; then
  HF_HUB_DISABLE_TELEMETRY=1 "$bin/hf" download HuggingFaceTB/SmolLM2-135M-Instruct \
    --include '*.json' --include '*.safetensors' --include 'merges.txt' --local-dir "$cache/smollm"
  "$bin/python" tests/real_model/to_gguf.py "$cache/smollm" "$cache/smollm.partial"
  mv "$cache/smollm.partial" "$cache/smollm.gguf"
fi
# On a CPU, flash attention halves the speed of long prompts.
exec "$cache/llama/bin/llama-server" -m "$cache/smollm.gguf" --host 127.0.0.1 --port "${1:-8080}" \
  -c 4096 -np 1 -t 2 -fa off --offline --no-ui
