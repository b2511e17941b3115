"""Small CNN10s, content in PyTorch's zip format without PyTorch."""

import io
import pickle
import sys
import zipfile
from types import ModuleType
from unittest import mock

import numpy as np


def build_random_cnn10(outputs=4, head="out", widths=(16, 16, 32, 32)):
    rng = np.random.default_rng(0)
    state = {}

    def add_batch_norm(name, size, mean=0, variance=1):
        state[f"{name}.weight"] = rng.uniform(0.7, 1.3, size)
        state[f"{name}.bias"] = rng.normal(0, 0.1, size)
        state[f"{name}.running_mean"] = np.full(size, mean)
        state[f"{name}.running_var"] = np.full(size, variance)

    def add_weights(name, *shape):
        state[f"{name}.weight"] = rng.normal(0, (1.5 / np.prod(shape[1:])) ** 0.5, shape)

    add_batch_norm("bn0", 64, -30, 400)
    for block, (input_width, width) in enumerate(zip((1, *widths), widths, strict=False), start=1):
        for layer in (1, 2):
            add_weights(
                f"conv_block{block}.conv{layer}", width, input_width if layer == 1 else width, 3, 3
            )
            add_batch_norm(f"conv_block{block}.bn{layer}", width)
    for name, size in (("fc1", widths[-1]), (head, outputs)):
        add_weights(name, size, widths[-1])
        state[f"{name}.bias"] = np.zeros(size)
    return {key: value.astype(np.float32) for key, value in state.items()}


def save_checkpoint(path, content):
    torch, utils = ModuleType("torch"), ModuleType("torch._utils")
    torch.FloatStorage = type("FloatStorage", (), {"__module__": "torch"})
    utils._rebuild_tensor_v2 = type("_rebuild_tensor_v2", (), {"__module__": "torch._utils"})
    storages = []

    class Writer(pickle.Pickler):
        def reducer_override(self, value):
            if not isinstance(value, np.ndarray):
                return NotImplemented
            storages.append(np.ascontiguousarray(value))
            strides = tuple(stride // 4 for stride in storages[-1].strides)
            return utils._rebuild_tensor_v2, (range(len(storages)), 0, value.shape, strides, False)

        def persistent_id(self, value):
            if isinstance(value, range):
                return "storage", torch.FloatStorage, str(len(value)), "cpu", storages[-1].size
            return None

    pickled = io.BytesIO()
    with mock.patch.dict(sys.modules, {"torch": torch, "torch._utils": utils}):
        Writer(pickled, protocol=2).dump(content)
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model/data.pkl", pickled.getvalue())
        for number, storage in enumerate(storages, start=1):
            archive.writestr(f"model/data/{number}", storage.tobytes())
    return path


def write_autrainer_directory(directory, state=None):
    save_checkpoint(directory / "_best" / "model.pt", state or build_random_cnn10())
    (directory / "model.yaml").write_text(
        "$autrainer.models.cnn_10.Cnn10==0.10.0:\n  output_dim: 4\n  segmentwise: false\n"
    )
    (directory / "target_transform.yaml").write_text(
        "$autrainer.datasets.utils.target_transforms.multi_label_encoder.MultiLabelEncoder==0.10.0:"
        "\n  threshold: 0.45\n  labels: [Bio, Anth, Geo, Sil]\n"
    )
    (directory / "preprocess_pipeline.yaml").write_text(
        "$autrainer.transforms.smart_compose.SmartCompose==0.10.0:\n  transforms:\n"
        "  - $autrainer.transforms.specific_transforms.PannMel==0.10.0:\n"
        "      {sample_rate: 32000, mel_bins: 64, fmax: 14000, amin: 1e-10, top_db: null}\n"
    )
    return directory
