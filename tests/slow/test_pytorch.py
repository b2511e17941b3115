"""Against PyTorch itself."""

import numpy as np
import pytest

import edgesound
from edgesound_convert.conversion.cnn10_source import read_cnn10
from edgesound_convert.conversion.parity import compute_agreement, compute_score_error
from scoring import read_audio
from support.checkpoints import build_random_cnn10, write_autrainer_directory

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("audio", ["soundscape/soundscape.flac", "events", "nips4b"])
def test_score_int8_cnn10_agrees_with_float_windows(cnn10_dir, standin, data, audio):
    from torch_cnn10 import TorchCnn10

    samples = read_audio(data / audio, 32_000, 400)
    expected = TorchCnn10(standin).score(samples)
    actual = edgesound.load_model(cnn10_dir / "cnn10").score(samples, 32_000)
    assert compute_agreement(expected, actual, 0.25) >= 0.96
    assert compute_agreement(expected, actual, 0.5) >= 0.96
    assert compute_score_error(expected, actual) <= 0.015


@pytest.mark.parametrize("as_zip", [True, False])
def test_read_cnn10_reads_what_torch_saves(tmp_path, as_zip):
    import torch

    state = {key: torch.from_numpy(value) for key, value in build_random_cnn10().items()}
    state["fc1.weight"] = state["fc1.weight"].T.contiguous().T  # other strides
    state["bn0.num_batches_tracked"] = torch.tensor(7)
    path = write_autrainer_directory(tmp_path) / "_best" / "model.pt"
    torch.save(state, path, _use_new_zipfile_serialization=as_zip)
    assert np.array_equal(read_cnn10(tmp_path).tensors["fc1.weight"], state["fc1.weight"].numpy())
