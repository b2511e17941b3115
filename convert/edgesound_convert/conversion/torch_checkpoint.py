"""Reads the tensors of a PyTorch checkpoint without PyTorch, and without running its code."""

import io
import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from edgesound.common.errors import ModelError

MAX_BYTES = 1 << 30
_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_DTYPES = {
    "FloatStorage": "<f4",
    "DoubleStorage": "<f8",
    "HalfStorage": "<f2",
    "LongStorage": "<i8",
    "IntStorage": "<i4",
    "ByteStorage": "u1",
    "BoolStorage": "?",
}
# Training scripts save NumPy values with the weights, such as a sampler's state.
_IGNORED_NUMPY_NAMES = {"_reconstruct", "scalar", "ndarray", "dtype"}


class _TensorView(NamedTuple):
    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _IgnoredObject:
    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


class _RestrictedUnpickler(pickle.Unpickler):
    """Resolves every global in the pickle to a passive data container, or rejects it."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, encoding="latin1")
        self.dtypes: dict[str, np.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if module == "torch._utils" and name in ("_rebuild_tensor", "_rebuild_tensor_v2"):
            return lambda *fields: _TensorView(*fields[:4])
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda view, *_: view
        if module == "torch" and name in _DTYPES:
            return _DTYPES[name]
        if (module.startswith("numpy") and name in _IGNORED_NUMPY_NAMES) or module == "_codecs":
            return _IgnoredObject
        raise ModelError(
            f"it references {module}.{name}, and edgesound runs no code from a checkpoint. "
            "Save only the weights: torch.save(model.state_dict(), PATH)"
        )

    def persistent_load(self, reference: Any) -> str:
        _, dtype, key, *_ = reference
        self.dtypes[key] = np.dtype(dtype)
        return str(key)


def read_tensors(path: Path) -> dict[str, np.ndarray]:
    """Return the state dict in `path`, at top level or under the key `model`, as float32."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ModelError(f"its size exceeds the limit of {MAX_BYTES >> 20} MB")
        content = io.BytesIO(path.read_bytes())
        is_zip = content.getvalue().startswith(b"PK")
        checkpoint, storages = _read_zip(content) if is_zip else _read_legacy(content)
        state = checkpoint.get("model", checkpoint.get("state_dict", checkpoint))
        views = {key: view for key, view in state.items() if isinstance(view, _TensorView)}
        if sum(np.prod(view.shape, dtype=float) for view in views.values()) * 4 > MAX_BYTES:
            raise ModelError(f"its tensors exceed the limit of {MAX_BYTES >> 20} MB")
        return {key.removeprefix("module."): _build_array(v, storages) for key, v in views.items()}
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.") from error
    except ModelError as error:
        raise ModelError(f"Cannot use {path}: {error}.") from error
    except Exception as error:  # A damaged pickle can raise almost anything.
        raise ModelError(
            f"{path} is truncated or is not a PyTorch checkpoint ({error}). Download it again."
        ) from error


def _read_zip(content: IO[bytes]) -> tuple[Any, dict[str, np.ndarray]]:
    with zipfile.ZipFile(content) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise ModelError(f"its unpacked size exceeds the limit of {MAX_BYTES >> 20} MB")
        root = archive.namelist()[0].split("/")[0]
        unpickler = _RestrictedUnpickler(io.BytesIO(archive.read(f"{root}/data.pkl")))
        checkpoint = unpickler.load()
        return checkpoint, {
            key: np.frombuffer(archive.read(f"{root}/data/{key}"), dtype)
            for key, dtype in unpickler.dtypes.items()
        }


def _read_legacy(content: IO[bytes]) -> tuple[Any, dict[str, np.ndarray]]:
    """Before PyTorch 1.6: five pickles, then each storage after its element count."""
    if _RestrictedUnpickler(content).load() != _LEGACY_MAGIC:
        raise ValueError("no PyTorch header")
    _version, _platform = _RestrictedUnpickler(content).load(), _RestrictedUnpickler(content).load()
    unpickler = _RestrictedUnpickler(content)
    checkpoint = unpickler.load()
    storages = {}
    for key in _RestrictedUnpickler(content).load():
        count, dtype = int.from_bytes(content.read(8), "little"), unpickler.dtypes[key]
        data = content.read(count * dtype.itemsize)
        if not data or len(data) < count * dtype.itemsize:
            raise ValueError("it ends inside a tensor")
        storages[key] = np.frombuffer(data, dtype)
    return checkpoint, storages


def _build_array(view: _TensorView, storages: dict[str, np.ndarray]) -> np.ndarray:
    data = storages[view.storage]
    strides = [stride * data.itemsize for stride in view.strides]
    # This constructor, unlike as_strided, rejects a view that extends outside its buffer.
    array = np.ndarray(view.shape, data.dtype, data, view.offset * data.itemsize, strides)
    return array.astype(np.float32)
