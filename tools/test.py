#!/usr/bin/env python3
"""The same as `mmfloat test`."""

import sys

from mmfloat.cli import main

if __name__ == "__main__":
    sys.exit(main(["test", *sys.argv[1:]]))
