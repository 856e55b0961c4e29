#!/usr/bin/env bash
# Usage: launch.sh SCRIPT PROCESSES [arguments]. Shared by dist_train.sh and dist_test.sh.
set -euo pipefail
exec python -m torch.distributed.run \
    --nnodes="${NNODES:-1}" \
    --node_rank="${NODE_RANK:-0}" \
    --master_addr="${MASTER_ADDR:-127.0.0.1}" \
    --master_port="${PORT:-29500}" \
    --nproc_per_node="$2" \
    "$(dirname "$0")/$1" --launcher pytorch "${@:3}"
