#!/usr/bin/env bash
usage="usage: $0 CONFIG PROCESSES [options of mmfloat train]"
exec bash "$(dirname "$0")/torchrun.sh" "${2:?$usage}" train "$1" "${@:3}"
