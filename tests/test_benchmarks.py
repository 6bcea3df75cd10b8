"""The GPU benchmark runs on a CPU too, so that it cannot rot."""

import gpu
import pandas as pd
import pytest


def test_the_gpu_benchmark_prints_every_table(capsys):
    gpu.main("cpu", small=True)
    printed = capsys.readouterr().out
    for words in ("times faster than skorch", "WDROClassifier", "should switch at"):
        assert words in printed


@pytest.mark.parametrize(
    ("on_device", "size"),
    [([9, 4, 4], 20), ([4, 9, 4], 30), ([4, 4, 9], None)],
)
def test_a_gpu_is_chosen_from_where_it_always_pays(on_device, size):
    seconds = pd.DataFrame({"CPU": 10, "device": on_device}, index=[10, 20, 30])
    assert gpu.switching_size(seconds) == size
