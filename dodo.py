"""The tasks, for a plain `doit`. pipeline/_stages/ defines each, and `./doit help` lists them."""

import sys

from yolo2dpu.pipeline._doit import doit_namespace

globals().update(doit_namespace(sys.argv[1:]))
