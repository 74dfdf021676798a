"""What the system refuses is reported in one plain line."""

import resource

from support import command, run


def test_a_library_that_runs_out_of_memory_gives_one_line(small):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))

    words = "quantize", "size=8192", "calib=photos", "calib_count=8", "refine=no"
    result = run(command("yolo2dpu", *words), ok=False, preexec_fn=limit_memory)
    assert result.stderr.endswith("error: out of memory. Use a smaller size=, or a smaller batch=.\n")
