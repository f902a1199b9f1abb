import sys

from mmfloat.cli import main

sys.exit(main())
