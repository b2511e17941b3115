"""`edgesound convert`."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from edgesound.audio.files import find_audio_files
from edgesound.common.errors import AudioError, ModelError
from edgesound_convert.conversion import bundle_builder, downloads, parity
from edgesound_convert.conversion.birdnet_source import read_birdnet
from edgesound_convert.conversion.cnn10_source import read_cnn10

log = logging.getLogger(__name__)


def convert_models(
    precision: bundle_builder.Precision,
    birdnet: Path | None,
    cnn10: Path | None,
    models_dir: Path,
    check_paths: Sequence[Path],
) -> None:
    # Validate the arguments before the slow conversion.
    recordings = find_audio_files(check_paths)
    if missing := [path for path in recordings if not path.exists()]:
        raise AudioError(f"{missing[0]} does not exist. --check takes a recording or a directory.")
    download_errors: list[str] = []
    if birdnet is None and cnn10 is None:
        paths, download_errors = downloads.download_models([downloads.BIRDNET, downloads.CNN10])
        birdnet, cnn10 = paths.get(downloads.BIRDNET), paths.get(downloads.CNN10)
    drafts: dict[str, Callable[[], bundle_builder.BundleDraft]] = {}
    if birdnet:
        drafts["birdnet"] = partial(
            bundle_builder.build_birdnet_draft, read_birdnet(birdnet), precision
        )
    if cnn10:
        drafts["cnn10"] = partial(bundle_builder.build_cnn10_draft, read_cnn10(cnn10), precision)
    for name in drafts:
        bundle_builder.check_replaceable(models_dir / name)
        source, target = (birdnet if name == "birdnet" else cnn10), models_dir / name
        if source and source.resolve().is_relative_to(target.resolve()):
            raise ModelError(
                f"--{name} {source} is inside {target}, which the new bundle would replace. "
                "Move it, or choose another --models."
            )
    for name in list(drafts):
        log.info("Converting %s to %s...", name, precision)
        _install_and_report(drafts.pop(name)(), models_dir / name, recordings)
    if download_errors:
        raise ModelError("\n".join(download_errors))


def _install_and_report(
    draft: bundle_builder.BundleDraft, target: Path, recordings: Sequence[Path]
) -> None:
    model = bundle_builder.install_bundle(draft, target)
    manifest = model.bundle.manifest
    size = sum(
        len(content)
        for name, content in draft.files.items()
        if name.endswith(".tflite") and name != "location.tflite"
    )
    with threadpool_limits(1):
        costs_s = {
            mode: parity.measure_cpu_per_audio_second(model, draft.reference, mode)
            for mode in model.known_answer_keys
        }
    source_cpu_s = min(reference_s for _, reference_s in costs_s.values())
    speeds = "".join(
        f"  speed    {mode}: {cpu_s * 1e3:.1f} ms of CPU for each second of audio, "
        f"{source_cpu_s / cpu_s:.1f}x the float source on whole windows\n"
        for mode, (cpu_s, _) in costs_s.items()
    )
    limit = parity.get_limits(manifest)["top_logit_error"]
    print(
        f"{manifest.name} is in {target}\n"
        f"  error    {manifest.report['top_logit_error']:.4f} in each window's ten highest logits, "
        f"on synthetic audio (limit {limit})\n"
        f"  size     {size / 1e6:.1f} MB, from {draft.source_bytes / 1e6:.1f} MB\n"
        f"{speeds}  licence  {manifest.licence}",
        flush=True,
    )
    if recordings:
        result = parity.compare_on_recordings(model, draft.reference, recordings)
        print(
            f"  on your recordings ({result.window_count} windows, {result.hit_count} hits): "
            f"agreement {result.agreement_at_25:.3f} at 0.25 and {result.agreement_at_50:.3f} at "
            f"0.5, error {result.score_error:.4f}"
        )
