"""`python -m yolo2dpu` is the `yolo2dpu` command."""

from yolo2dpu.pipeline.cli import main

raise SystemExit(main())
