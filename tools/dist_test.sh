#!/usr/bin/env bash
# Variables: NNODES, NODE_RANK, MASTER_ADDR, PORT. With no GPU, GPUS is a number of CPU processes.
usage="usage: dist_test.sh CONFIG CHECKPOINT GPUS [arguments of test.py]"
exec bash "$(dirname "$0")/launch.sh" test.py "${3:?$usage}" "$1" "$2" "${@:4}"
