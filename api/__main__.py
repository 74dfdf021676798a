"""`python -m yolo2dpu` is the `yolo2dpu` command."""

from yolo2dpu.pipeline._cli import main

raise SystemExit(main())
