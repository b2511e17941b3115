import functools
import hashlib
import http.server
import json
import os
import shutil
import subprocess
import sys
import threading
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from edgesound import load_model
from edgesound.common.errors import ModelError
from edgesound.models.bundle import BUILT_IN_DIRECTORY, Bundle
from edgesound_convert.conversion import birdnet_source, bundle_builder, command, downloads
from edgesound_convert.conversion.birdnet_source import read_birdnet
from edgesound_convert.conversion.cnn10_source import read_cnn10
from edgesound_convert.conversion.quantize import quantize_gptq, quantize_nearest
from support.checkpoints import build_random_cnn10, save_checkpoint, write_autrainer_directory
from support.tools import run_edgesound


def _read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def _load_draft(directory, source):
    manifest = Bundle(directory).manifest
    files = {name: (directory / name).read_bytes() for name in manifest.files}
    return bundle_builder.BundleDraft(manifest, files, source.compute_logits, 0)


def _corrupt_scale(draft, file, tensor, channels, factor):
    content = bytearray(draft.files[file])
    graph = schema.Model.GetRootAs(content).Subgraphs(0)
    ranges = (graph.Tensors(index).Quantization() for index in range(graph.TensorsLength()))
    scales = [q.ScaleAsNumpy() for q in ranges if q and q.ScaleLength()]  # views of `content`
    scales[tensor][channels] *= factor
    return replace(draft, files=draft.files | {file: bytes(content)})


def test_convert_reports_and_describes_its_bundle(birdnet_dir):
    report = (birdnet_dir / "report.txt").read_text()
    assert all(word in report for word in ("error", "size", "speed", "CC BY-NC-SA 4.0"))
    manifest = json.loads((birdnet_dir / "birdnet" / "bundle.json").read_text())
    assert (manifest["format"], manifest["source_sha256"]) == (1, birdnet_source.SHA256)
    assert any("GPTQ" in step for step in manifest["recipe"])
    assert not (birdnet_dir / "cnn10").exists()


@pytest.mark.parametrize(
    ("tensor", "channels", "factor"),
    [(10, slice(None), 1.1), (-1, 1234, 1.2)],
    ids=["one layer by a tenth", "one species by a fifth"],
)
def test_install_bundle_rejects_a_corrupt_birdnet_scale(
    birdnet_dir, official, tmp_path, tensor, channels, factor
):
    draft = _load_draft(birdnet_dir / "birdnet", read_birdnet(official))
    damaged = _corrupt_scale(draft, "model.tflite", tensor, channels, factor)
    with pytest.raises(ModelError, match="differs from its source"):
        bundle_builder.install_bundle(damaged, tmp_path / "models" / "birdnet")
    assert not list((tmp_path / "models").iterdir())


def test_install_bundle_keeps_the_old_bundle_if_a_scale_is_corrupt(cnn10_dir, standin, tmp_path):
    target = shutil.copytree(cnn10_dir / "cnn10", tmp_path / "models" / "cnn10")
    before = _read_files(target.parent)
    draft = _load_draft(target, read_cnn10(standin))
    with pytest.raises(ModelError, match="Nothing was written"):
        bundle_builder.install_bundle(
            _corrupt_scale(draft, "conv5.tflite", 1, slice(None), 1.5), target
        )
    assert _read_files(target.parent) == before


def test_quantize_gptq_beats_nearest_rounding_on_correlated_inputs():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(2000, 20)) @ rng.normal(size=(20, 100))
    weights = rng.normal(size=(30, 100))
    nearest, gptq = quantize_nearest(weights), quantize_gptq(weights, inputs.T @ inputs)
    errors = [np.std(inputs @ (q.values * q.scales[:, None] - weights).T) for q in (nearest, gptq)]
    assert errors[1] < 0.6 * errors[0]


def test_convert_keeps_the_labels_of_an_autrainer_directory(tmp_path, scene):
    source = write_autrainer_directory(tmp_path / "run")
    bad = tmp_path / "bad.wav"
    bad.write_text("not audio")
    options = "--models", tmp_path / "models", "--check", bad, "--check", scene
    done = run_edgesound("convert", "--int8", "--cnn10", source, *options)
    assert "on your recordings (5 windows" in done.stdout
    assert "bad.wav" in done.stderr
    manifest = load_model(tmp_path / "models" / "cnn10").bundle.manifest
    assert manifest.labels == ["Bio", "Anth", "Geo", "Sil"]
    assert manifest.groups["anthropophony"] == ["Anth"]
    assert manifest.thresholds["geophony"] == 0.45


def test_build_cnn10_draft_handles_unequal_channel_gains(tmp_path):
    state, rng = build_random_cnn10(), np.random.default_rng(1)
    for block in range(1, 5):  # The same function, with channels up to 400 times apart.
        gain = np.exp(rng.uniform(-3, 3, len(state[f"conv_block{block}.bn1.bias"]))).astype("f4")
        state[f"conv_block{block}.bn1.weight"] *= gain
        state[f"conv_block{block}.bn1.bias"] *= gain
        state[f"conv_block{block}.conv2.weight"] /= gain[:, None, None]
    draft = bundle_builder.build_cnn10_draft(
        read_cnn10(write_autrainer_directory(tmp_path / "run", state)), "int8"
    )
    assert (
        bundle_builder.install_bundle(draft, tmp_path / "cnn10").bundle.manifest.report[
            "worst_window"
        ]
        < 0.1
    )


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("model.yaml", "false", "true", "segmentwise"),
        ("preprocess_pipeline.yaml", "32000", "16000", "sample_rate is 16000"),
        ("preprocess_pipeline.yaml", "PannMel", "Standardizer", "applies Standardizer"),
        ("target_transform.yaml", "MultiLabelEncoder", "LabelEncoder", "multi-label"),
        ("target_transform.yaml", ", Sil", "", "4 outputs, but there are 3 labels"),
    ],
)
def test_read_cnn10_rejects_unsupported_autrainer_settings(tmp_path, file, old, new, cause):
    path = write_autrainer_directory(tmp_path) / file
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ModelError, match=cause):
        read_cnn10(tmp_path)


def test_read_cnn10_executes_no_code_from_a_checkpoint(tmp_path):
    class MaliciousPayload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path = save_checkpoint(
        tmp_path / "trap.pth", {"model": build_random_cnn10(), "extra": MaliciousPayload()}
    )
    with pytest.raises(ModelError, match="runs no code"):
        read_cnn10(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"conv_block5.conv1.weight": np.zeros(1, "f4")}, "CNN14"),
        ({"conv_block2.conv1.weight": np.zeros((16, 16, 5, 5), "f4")}, "has shape"),
        ({"fc1.bias": np.full(32, np.nan, "f4")}, "NaN"),
        ({"bn0.weight": None}, "no bn0.weight"),
    ],
)
def test_read_cnn10_names_the_invalid_tensor(tmp_path, change, cause):
    path = save_checkpoint(
        tmp_path / "x.pth", {"model": build_random_cnn10(527, "fc_audioset") | change}
    )
    with pytest.raises(ModelError, match=cause):
        read_cnn10(path)


@pytest.mark.parametrize("length", [0, 10, 3_000, 10_000_000, -1])
def test_convert_reports_a_truncated_checkpoint_in_one_line(standin, tmp_path, length):
    (tmp_path / "cut.pth").write_bytes(standin.read_bytes()[:length])
    done = run_edgesound("convert", "--int8", "--cnn10", tmp_path / "cut.pth", status=1)
    assert done.stderr.count("\n") == 1
    assert "truncated" in done.stderr


def test_convert_never_replaces_a_directory_that_is_not_a_bundle(tmp_path):
    source = write_autrainer_directory(tmp_path / "models" / "cnn10")
    before = _read_files(source)
    done = run_edgesound(
        "convert", "--int8", "--cnn10", source, "--models", source.parent, status=1
    )
    assert "not a model bundle" in done.stderr
    assert _read_files(source) == before


@pytest.fixture
def official_zip(official, tmp_path):
    english = next(official.glob("*Labels.txt")).read_text("utf-8")
    path = tmp_path / "served" / "birdnet.zip"
    path.parent.mkdir()
    with zipfile.ZipFile(path, "w") as archive:
        archive.write(next(official.glob("*FP32.tflite")), "audio-model.tflite")
        archive.write(next(official.glob("*MData*")), "meta-model.tflite")
        archive.writestr("labels/en_us.txt", english)
        archive.writestr("labels/ru.txt", english.replace("_Tawny Owl", "_Серая неясыть"))
    return path


def test_read_birdnet_accepts_an_unpacked_zip_and_rejects_truncation(official_zip, tmp_path):
    shutil.unpack_archive(official_zip, tmp_path / "unpacked")
    assert read_birdnet(tmp_path / "unpacked") == read_birdnet(official_zip)
    model = tmp_path / "unpacked" / "audio-model.tflite"
    model.write_bytes(model.read_bytes()[:1000])
    with pytest.raises(ModelError, match="1,000 bytes of 51,726,412"):
        read_birdnet(tmp_path / "unpacked")
    official_zip.write_bytes(official_zip.read_bytes()[:1000])
    with pytest.raises(ModelError, match="truncated"):
        read_birdnet(official_zip)


@pytest.fixture
def publish(tmp_path):
    """Serves a file on loopback, as a stand-in for one of the published ones."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield lambda published, path: replace(
            published,
            url=f"http://127.0.0.1:{server.server_port}/{path.name}",
            checksum=f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}",
        )
        server.shutdown()


def test_convert_downloads_both_models_without_a_path(
    publish, official_zip, tmp_path, monkeypatch, caplog
):
    state = {"model": build_random_cnn10(527, "fc_audioset")}
    checkpoint = save_checkpoint(official_zip.with_name("cnn10.pth"), state)
    monkeypatch.setattr(downloads, "BIRDNET", publish(downloads.BIRDNET, official_zip))
    monkeypatch.setattr(downloads, "CNN10", publish(downloads.CNN10, checkpoint))
    with caplog.at_level("INFO"):
        command.convert_models("float32", None, None, tmp_path / "models", [])
    assert "Non-commercial" in caplog.text
    assert len(load_model(tmp_path / "models" / "cnn10").labels) == 527
    birdnet = load_model(tmp_path / "models" / "birdnet")
    assert birdnet.get_common_names("RU")[birdnet.labels.index("Strix aluco")] == "Серая неясыть"


def test_convert_installs_one_model_if_the_other_download_fails(publish, tmp_path, monkeypatch):
    state = {"model": build_random_cnn10(527, "fc_audioset")}
    checkpoint = save_checkpoint(tmp_path / "served" / "cnn10.pth", state)
    missing = publish(downloads.BIRDNET, checkpoint)
    monkeypatch.setattr(downloads, "BIRDNET", replace(missing, url=f"{missing.url}.missing"))
    monkeypatch.setattr(downloads, "CNN10", publish(downloads.CNN10, checkpoint))
    with pytest.raises(ModelError, match=r"BirdNET 2.4 \(HTTP 404"):
        command.convert_models("float32", None, None, tmp_path / "models", [])
    assert len(load_model(tmp_path / "models" / "cnn10").labels) == 527


def test_download_model_discards_a_checksum_mismatch(publish, tmp_path):
    path = save_checkpoint(tmp_path / "served" / "cnn10.pth", {})
    published = publish(downloads.CNN10, path)
    path.write_bytes(b"a captive portal")
    with pytest.raises(ModelError, match="does not match its checksum"):
        downloads.download_model(published)
    path.unlink()
    with pytest.raises(ModelError, match=r"HTTP 404.*--cnn10 PATH"):
        downloads.download_model(published)
    assert not _read_files(tmp_path / "cache")


def test_import_of_base_commands_loads_no_optional_package():
    code = (
        "import sys, edgesound.recorder.main_loop, edgesound.analyze.batch,"
        "edgesound.store.jsonl_export,"
        "edgesound.setup.doctor, edgesound_convert.conversion.command; print(*sys.modules)"
    )
    modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not modules & {"torch", "tensorflow", "fastapi", "sqlalchemy", "sounddevice"}


def test_convert_models_rejects_a_source_inside_the_bundle_that_it_replaces(tmp_path):
    target = shutil.copytree(BUILT_IN_DIRECTORY, tmp_path / "cnn10")
    source = save_checkpoint(
        target / "weights.pth", {"model": build_random_cnn10(527, "fc_audioset")}
    )
    with pytest.raises(ModelError, match="which the new bundle would replace"):
        command.convert_models("int8", None, source, tmp_path, [])
    assert source.exists()
