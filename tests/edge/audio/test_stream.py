import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgesound.audio.stream import Framer, mix_to_mono


@given(
    length=st.integers(1, 20),
    hop=st.floats(0.5, 30),
    row_count=st.integers(0, 200),
    split_indices=st.lists(st.integers(0, 200)),
)
def test_push_rows_yields_the_same_frames_for_any_block_sizes(
    length, hop, row_count, split_indices
):
    rows = np.arange(row_count, dtype=np.float32)
    framer = Framer(length, hop)
    frames = [
        (start, list(frame))
        for part in np.split(rows, sorted(split_indices))
        for start, frame in framer.push_rows(part)
    ]
    starts = [
        start for start in (int(i * hop + 0.5) for i in range(500)) if start + length <= row_count
    ]
    assert frames == [(start, list(range(start, start + length))) for start in starts]
    assert list(framer.get_remainder()) == list(range(framer.next_start, row_count))


def test_set_hop_applies_from_the_next_frame():
    framer = Framer(3, 1)
    assert [start for start, _ in framer.push_rows(np.zeros(5))] == [0, 1, 2]
    framer.set_hop(3)
    assert [start for start, _ in framer.push_rows(np.zeros(7))] == [3, 6, 9]


@pytest.mark.parametrize("channel_count", [1, 2, 6])
def test_mix_to_mono_averages_the_channels(channel_count):
    frames = np.random.default_rng(0).normal(size=(50, channel_count)).astype(np.float32)
    assert mix_to_mono(frames) == pytest.approx(frames.mean(axis=1), abs=1e-6)
