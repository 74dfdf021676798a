"""`python -m yolo2dpu` is the `yolo2dpu` command."""

from yolo2dpu.common.machine import collect_garbage_rarely

if __name__ == "__main__":
    collect_garbage_rarely()  # before the imports, which take most of an up-to-date run

    from yolo2dpu.pipeline.cli import main

    raise SystemExit(main())
