import json
from pathlib import Path


def test_bench_reports_the_dpus_own_time(board):
    board.run("bench", "--frames", 3, "--json", "bench.json", env={"STANDIN_MILLISECONDS": "30"})
    times = json.loads(Path("bench.json").read_text())
    assert times["dpu_ms"] >= 30
    assert 0 < times["fps"] < 1000 / 30
    assert times["preprocess_ms"] > 0
