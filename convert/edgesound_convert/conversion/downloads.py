"""The published weights, fetched once into the user's cache."""

import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import pooch
import requests
import urllib3

from edgesound.common.errors import ModelError

log = logging.getLogger(__name__)

_BACKOFF_S = (2, 4, 8, 16)  # before each retry, unless Retry-After asks for longer
_MAX_RETRY_AFTER_S = 300


@dataclass(frozen=True)
class PublishedModel:
    name: str
    option: str
    url: str
    file_name: str
    checksum: str
    licence: str


BIRDNET = PublishedModel(
    name="BirdNET 2.4",
    option="--birdnet",
    url="https://zenodo.org/records/15050749/files/BirdNET_v2.4_tflite.zip",
    file_name="BirdNET_v2.4_tflite.zip",
    checksum="md5:c13f7fd28a5f7a3b092cd993087f93f7",
    licence="CC BY-NC-SA 4.0, by the BirdNET team (Kahl and others). Non-commercial use only; "
    "its makers count research and education as non-commercial.",
)
CNN10 = PublishedModel(
    name="PANNs CNN10",
    option="--cnn10",
    url="https://zenodo.org/records/3987831/files/Cnn10_mAP%3D0.380.pth",
    file_name="Cnn10_mAP=0.380.pth",
    checksum="sha256:5240bdc47444e331bbeb54fd741d2b3f933a4526e84b0c17bf3593df94b13962",
    licence="CC BY 4.0, by Kong and others.",
)


def download_model(published: PublishedModel) -> Path:
    log.info("%s is licensed %s", published.name, published.licence)
    pooch.get_logger().setLevel(logging.WARNING)
    manual_advice = f"fetch {published.url} another way and pass it with {published.option} PATH"
    try:
        return _download_with_retries(published)
    except OSError as error:  # requests' errors are OSErrors
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP {status}" if status else error.strerror or type(error).__name__
        raise ModelError(
            f"Cannot download {published.name} ({cause}). Check the connection, or {manual_advice}."
        ) from error
    except ValueError as error:
        raise ModelError(
            f"The download of {published.name} does not match its checksum, and was discarded. "
            f"Try again, or {manual_advice}."
        ) from error


def download_models(
    models: Iterable[PublishedModel],
) -> tuple[dict[PublishedModel, Path], list[str]]:
    """The paths of the downloads that succeeded, and the error messages of the others."""
    paths, error_messages = {}, []
    for published in models:
        try:
            paths[published] = download_model(published)
        except ModelError as error:
            error_messages.append(str(error))
    return paths, error_messages


def _download_with_retries(published: PublishedModel) -> Path:
    for backoff_s in _BACKOFF_S:
        try:
            return _download_once(published)
        except requests.HTTPError as error:
            status = error.response.status_code
            delay_s = max(backoff_s, _parse_retry_after(error.response))
            if (status != 429 and status < 500) or delay_s > _MAX_RETRY_AFTER_S:
                raise
            cause = f"HTTP {status}"
        except requests.exceptions.ChunkedEncodingError:
            delay_s, cause = backoff_s, "the connection was lost"
        log.warning("Cannot download %s (%s). Retrying in %.0f s.", published.name, cause, delay_s)
        time.sleep(delay_s)
    return _download_once(published)


def _parse_retry_after(response: requests.Response) -> float:
    """In seconds; 0 if the header is absent or malformed."""
    with suppress(urllib3.exceptions.InvalidHeader):
        return urllib3.Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
    return 0


def _download_once(published: PublishedModel) -> Path:
    # Zenodo has blocked requests' default User-Agent, and asks clients to send their own.
    headers = {"User-Agent": f"edgesound/{version('edgesound')}"}
    return Path(
        pooch.retrieve(
            published.url,
            known_hash=published.checksum,
            fname=published.file_name,
            path=pooch.os_cache("edgesound"),
            downloader=pooch.HTTPDownloader(progressbar=True, headers=headers),
        )
    )
