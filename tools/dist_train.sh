#!/usr/bin/env bash
# Variables: NNODES, NODE_RANK, MASTER_ADDR, PORT. With no GPU, GPUS is a number of CPU processes.
usage="usage: dist_train.sh CONFIG GPUS [arguments of train.py]"
exec bash "$(dirname "$0")/launch.sh" train.py "${2:?$usage}" "$1" "${@:3}"
