"""Float CNN10 in PyTorch, which computes each window in full: the reference for speed and error.

It is tuned beyond PANNs' own code: an FFT in place of the checkpoint's two DFT convolutions, batch
norms folded into the convolutions, and the channels-last layout.
"""

from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as nn

from edgesound_convert.conversion.torch_checkpoint import read_tensors

RATE_HZ = 32_000


class TorchCnn10:
    def __init__(self, checkpoint: Path) -> None:
        torch.set_num_threads(1)
        # torch.load reads PANNs' legacy format only by running code from it.
        tensors = read_tensors(checkpoint)
        self._weights = {name: torch.tensor(values) for name, values in tensors.items()}
        self._hann = torch.hann_window(1024)
        self._convolutions = []
        for block in range(1, 5):
            for layer in (1, 2):
                scale, shift = self._fold_batch_norm(f"conv_block{block}.bn{layer}")
                kernel = self._weights[f"conv_block{block}.conv{layer}.weight"]
                kernel = kernel * scale[:, None, None, None]
                self._convolutions.append((kernel.to(memory_format=torch.channels_last), shift))

    def _fold_batch_norm(self, name: str) -> tuple[torch.Tensor, torch.Tensor]:
        parts = ("running_mean", "running_var", "weight", "bias")
        mean, variance, weight, bias = (self._weights[f"{name}.{part}"] for part in parts)
        scale = weight / (variance + 1e-5).sqrt()
        return scale, bias - scale * mean

    @torch.inference_mode()
    def score_window(self, samples: np.ndarray) -> np.ndarray:
        weights = self._weights
        x = torch.stft(torch.from_numpy(samples), 1024, 320, window=self._hann, return_complex=True)
        mel = (x.real.square() + x.imag.square()).T @ weights["logmel_extractor.melW"]
        scale, shift = self._fold_batch_norm("bn0")
        x = (10 * mel.clamp(min=1e-10).log10() * scale + shift)[None, None]
        x = x.to(memory_format=torch.channels_last)
        for index, (kernel, bias) in enumerate(self._convolutions):
            x = nn.conv2d(x, kernel, bias, padding=1).relu_()
            if index % 2:
                x = nn.avg_pool2d(x, 2)
        x = x.mean(dim=3)
        x = nn.linear(x.amax(dim=2) + x.mean(dim=2), weights["fc1.weight"], weights["fc1.bias"])
        x = nn.linear(x.relu_(), weights["fc_audioset.weight"], weights["fc_audioset.bias"])
        return x.sigmoid()[0].numpy()

    def score(self, samples: np.ndarray) -> np.ndarray:
        starts = range(0, len(samples) - 10 * RATE_HZ + 1, RATE_HZ)
        return np.array(
            [self.score_window(samples[start : start + 10 * RATE_HZ]) for start in starts]
        )
