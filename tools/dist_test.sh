#!/usr/bin/env bash
usage="usage: $0 CONFIG CHECKPOINT PROCESSES [options of mmfloat test]"
exec bash "$(dirname "$0")/torchrun.sh" "${3:?$usage}" test "$1" "$2" "${@:4}"
