#!/usr/bin/env python3
"""The same as `mmfloat train`."""

import sys

from mmfloat.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
