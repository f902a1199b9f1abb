#!/usr/bin/env bash
# torchrun.sh PROCESSES COMMAND [ARGUMENT...]: an mmfloat command on several processes.
# For several machines, set NNODES, NODE_RANK, MASTER_ADDR and PORT on each. PYTHON chooses the interpreter.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
if [ -z "${PYTHON:-}${VIRTUAL_ENV:-}${CONDA_PREFIX:-}" ] && [ -x "$root/.venv/bin/python" ]; then
  PYTHON=$root/.venv/bin/python
fi

if [ "${NNODES:-1}" = 1 ]; then
  # Port 0 takes a free one, so that runs on one machine do not collide.
  meeting=(--rdzv-backend=c10d --rdzv-endpoint="127.0.0.1:${PORT:-0}" --local-addr=127.0.0.1)
else
  meeting=(--node-rank="${NODE_RANK:?}" --master-addr="${MASTER_ADDR:?}" --master-port="${PORT:-29500}")
fi
exec "${PYTHON:-python3}" -m torch.distributed.run --nnodes="${NNODES:-1}" --nproc-per-node="$1" "${meeting[@]}" \
  -m -- mmfloat "${@:2}" --launcher pytorch
