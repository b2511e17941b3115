"""`convert` rejects streamed graphs that are damaged or miscalibrated."""

import shutil

import pytest
from ai_edge_litert import schema_py_generated as schema

from edgesound.models.bundle import Bundle
from edgesound.models.registry import load_classifier
from edgesound_convert.conversion import bundle_builder, parity


@pytest.fixture(scope="module")
def float_reference(float_birdnet_dir):
    classifier = load_classifier(float_birdnet_dir / "birdnet", mode="streamed")
    return lambda samples: classifier.compute_logits(samples, 48_000, mode="streamed")


def load_with_wrong_scale(birdnet_dir, tmp_path, graph_name, tensor_index, channels, factor):
    directory = shutil.copytree(birdnet_dir / "birdnet", tmp_path / "birdnet")
    manifest, path = Bundle(directory).manifest, directory / f"streamed/{graph_name}.tflite"
    content = bytearray(path.read_bytes())
    graph = schema.Model.GetRootAs(content).Subgraphs(0)
    parameters = (graph.Tensors(index).Quantization() for index in range(graph.TensorsLength()))
    scales = [p.ScaleAsNumpy() for p in parameters if p and p.ScaleLength()]  # views of `content`
    scales[tensor_index][channels] *= factor
    path.write_bytes(content)
    (directory / "known_answer.npz").unlink()
    bundle_builder.write_manifest(manifest, directory)
    return load_classifier(directory)


def test_convert_records_the_streamed_checks(birdnet_dir, float_birdnet_dir):
    for directory in (birdnet_dir, float_birdnet_dir):
        report = Bundle(directory / "birdnet").manifest.report
        assert report.keys() >= {"streamed_top_logit_error", "streamed_calibration_bias"}


@pytest.mark.parametrize(
    "damage",
    [("trunk", 10, slice(None), 1.1), ("classifier", -1, 1234, 1.2)],
    ids=["one layer by 10%", "one species by 20%"],
)
def test_check_streamed_parity_rejects_a_wrong_scale(
    birdnet_dir, tmp_path, float_reference, damage
):
    classifier = load_with_wrong_scale(birdnet_dir, tmp_path, *damage)
    with pytest.raises(parity.ParityError, match="source in streamed mode"):
        parity.check_streamed_parity(classifier, float_reference)


def test_check_streamed_parity_rejects_an_error_that_the_float_graphs_share(birdnet_dir, tmp_path):
    classifier = load_with_wrong_scale(birdnet_dir, tmp_path, "classifier", -1, slice(None), 1.1)
    with pytest.raises(parity.ParityError, match="windowed mode when streamed"):
        parity.check_streamed_parity(
            classifier, lambda samples: classifier.compute_logits(samples, 48_000, mode="streamed")
        )
