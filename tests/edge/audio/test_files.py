"""Decoding of recordings: lengths, formats, channels, ranges and gaps."""

import subprocess
import sys
from contextlib import suppress

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from edgesound.audio.files import AudioFile
from edgesound.common.errors import AudioError
from support.audio_files import (
    RATE_HZ,
    build_chunk,
    build_wav,
    encode_pcm,
    generate_noise,
    read_samples,
    write_encoded,
)

NOISE = generate_noise(6)
GUANO = build_chunk(b"guan", b"GUANO|Version: 1.0\n")


@pytest.mark.parametrize(
    ("container", "subtype", "endian"),
    [
        *(("WAV", subtype, "FILE") for subtype in ("PCM_U8", "PCM_24", "FLOAT", "ULAW")),
        *((name, "PCM_16", "FILE") for name in ("WAV", "WAVEX", "RF64", "W64", "AIFF", "CAF")),
        ("WAV", "PCM_16", "BIG"),
        ("AIFF", "PCM_16", "LITTLE"),
        ("AIFF", "FLOAT", "FILE"),
        ("CAF", "PCM_24", "LITTLE"),
        ("FLAC", "PCM_16", "FILE"),
        ("FLAC", "PCM_24", "FILE"),
    ],
)
@pytest.mark.parametrize("length", [8192, 9001])
def test_read_blocks_equals_libsndfile_on_valid_files(tmp_path, container, subtype, endian, length):
    path = tmp_path / "a"
    soundfile.write(path, NOISE[:length], RATE_HZ, subtype, endian, container)
    samples, warnings = read_samples(path)
    assert_array_equal(samples, soundfile.read(path, length, dtype="float32")[0])
    with AudioFile(path) as audio:
        assert (audio.is_seekable, warnings) == (True, [])


@pytest.mark.parametrize("declared_bytes", [0, 120_000, 288_044, 600_000, 2**32 - 1])
@pytest.mark.parametrize("trailer", [b"", GUANO])
def test_read_blocks_ignores_a_wrong_wav_length(tmp_path, declared_bytes, trailer):
    path = tmp_path / "a.wav"
    path.write_bytes(build_wav(encode_pcm(NOISE), declared_bytes=declared_bytes, after=trailer))
    samples, warnings = read_samples(path)
    assert_array_equal(samples, NOISE)
    assert ["6.0 s were read" in warning for warning in warnings] == [True]


@pytest.mark.parametrize(
    "trailer", [GUANO, GUANO[:-5], build_chunk(b"abcd", b"odd"), bytes(999), b"TAG" + b"x" * 125]
)
def test_read_blocks_omits_what_follows_the_samples(tmp_path, trailer):
    (tmp_path / "a.wav").write_bytes(build_wav(encode_pcm(NOISE), after=trailer))
    samples, warnings = read_samples(tmp_path / "a.wav")
    assert_array_equal(samples, NOISE)
    assert not warnings


@pytest.mark.parametrize("container", ["WAV", "RF64", "W64", "AIFF", "CAF"])
def test_read_blocks_measures_the_length_in_each_container(tmp_path, container):
    path = tmp_path / "a"
    for length in (0, 1000):
        soundfile.write(path, NOISE[:length], RATE_HZ, "PCM_16", format=container)
        byte_order = ">i2" if container in ("AIFF", "CAF") else "<i2"
        path.write_bytes(path.read_bytes() + (NOISE[length:] * 32768).astype(byte_order).tobytes())
        assert_array_equal(read_samples(path)[0], NOISE)
    soundfile.write(path, NOISE, RATE_HZ, "PCM_16", format=container)
    path.write_bytes(path.read_bytes()[: -len(NOISE)])
    samples, warnings = read_samples(path)
    assert_array_equal(samples, NOISE[: len(NOISE) // 2])
    assert "is cut off" in warnings[0]


@pytest.mark.parametrize("declared", [0, 4096, len(NOISE) - 1, len(NOISE) + 1, 2 * len(NOISE)])
def test_read_blocks_ignores_a_wrong_flac_length(tmp_path, declared):
    path = tmp_path / "data"
    soundfile.write(path, NOISE, RATE_HZ, format="FLAC")
    content = path.read_bytes()
    path.write_bytes(content[:22] + declared.to_bytes(4, "big") + content[26:])
    samples, warnings = read_samples(path)
    assert_array_equal(samples, NOISE)
    assert "6.0 s were read" in warnings[0]


def test_read_blocks_keeps_the_start_of_a_truncated_flac(tmp_path):
    path = tmp_path / "a.flac"
    soundfile.write(path, NOISE, RATE_HZ)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    samples, warnings = read_samples(path)
    assert_array_equal(samples, NOISE[: 17 * 4096])
    assert "is cut off" in warnings[0]


def test_read_blocks_never_shifts_times_after_damage_in_a_flac(tmp_path):
    path = tmp_path / "a.flac"
    soundfile.write(path, NOISE, RATE_HZ)
    content = path.read_bytes()
    content = content[:100_000] + bytes(20_000) + content[120_000:]
    path.write_bytes(content)
    with pytest.raises(AudioError, match="is damaged after"):
        read_samples(path)
    path.write_bytes(content[:22] + bytes(4) + content[26:])  # FFmpeg reads an unfinished file.
    samples, warnings = read_samples(path)
    assert len(samples) == len(NOISE)
    assert_array_equal(samples[:40_000], NOISE[:40_000])
    assert_array_equal(samples[-60_000:], NOISE[-60_000:])
    assert np.all((samples == NOISE) | (samples == 0))
    assert "damaged" in warnings[0]


def test_read_blocks_equals_a_one_pass_decode_of_low_bitrate_mp3(tmp_path):
    write_encoded(tmp_path / "a.mp3", NOISE, "libmp3lame", bit_rate=32_000)
    samples, _ = read_samples(tmp_path / "a.mp3")
    with av.open(str(tmp_path / "a.mp3")) as container:
        expected = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
    assert_array_equal(samples, expected)
    # libsndfile's decoder rounds differently.
    assert_allclose(samples, soundfile.read(tmp_path / "a.mp3")[0], atol=1e-5)


def test_read_blocks_reads_all_of_an_mp3_whose_first_bitrate_misleads(tmp_path):
    parts = []
    for bit_rate in (160_000, 16_000):
        options = {"write_xing": "0", "id3v2_version": "0"}
        write_encoded(tmp_path / "a.mp3", NOISE, "libmp3lame", bit_rate=bit_rate, options=options)
        parts.append((tmp_path / "a.mp3").read_bytes())
    (tmp_path / "a.mp3").write_bytes(b"".join(parts))
    with AudioFile(tmp_path / "a.mp3") as audio:
        assert audio.duration_s == pytest.approx(12.1, abs=0.1)
    assert len(read_samples(tmp_path / "a.mp3")[0]) / RATE_HZ == pytest.approx(12.1, abs=0.1)


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.m4a", "aac"), ("a.aac", "aac"), ("a.wv", "wavpack"), ("12:00.opus", "libopus")],
)
def test_read_blocks_decodes_phone_formats(tmp_path, name, codec):
    tone = (0.5 * np.sin(np.arange(48_000) * 2 * np.pi * 3000 / 48_000)).astype(np.float32)
    write_encoded(tmp_path / name, tone, codec, rate_hz=48_000)
    samples, warnings = read_samples(tmp_path / name)
    assert len(samples) == pytest.approx(48_000, abs=2048)
    assert np.abs(np.fft.rfft(samples, 48_000)).argmax() == 3000
    assert (samples[5000:40_000].std(), warnings) == (pytest.approx(tone.std(), rel=0.1), [])


def test_read_blocks_selects_a_channel_and_keeps_cancelling_ones_audible(tmp_path):
    path, other = tmp_path / "a.wav", generate_noise(6, seed=1)
    soundfile.write(path, np.stack([NOISE, other], 1), RATE_HZ, "FLOAT")
    assert_array_equal(read_samples(path)[0], (NOISE + other) / 2)
    assert_array_equal(read_samples(path, channel=1)[0], NOISE)
    assert_array_equal(read_samples(path, channel=2)[0], other)
    with pytest.raises(AudioError, match="channel is 3, but its channel count is 2"):
        AudioFile(path, channel=3)
    rumble = 0.5 * np.sin(np.arange(len(NOISE)) / 100)
    soundfile.write(path, np.stack([rumble + NOISE, rumble - NOISE], 1), RATE_HZ, "FLOAT")
    assert_allclose(read_samples(path)[0], NOISE, atol=1e-6)


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.ogg"])
def test_read_blocks_gives_a_range_equal_to_a_slice_of_the_whole(tmp_path, name):
    polarity = np.where(np.arange(len(NOISE)) < 65_536, 1, -1)
    soundfile.write(tmp_path / name, np.stack([NOISE, polarity * NOISE], 1), RATE_HZ)
    whole, _ = read_samples(tmp_path / name)
    with AudioFile(tmp_path / name) as audio:
        for start, stop in (65_540, 70_000), (0, 1), (99_999, None), (5, 10**6), (10**6, None):
            samples = np.concatenate([whole[:0], *audio.read_blocks(start, stop)])
            assert_array_equal(samples, whole[start:stop])


def build_marker(block_count):
    bits = [1 if block_count >> bit & 1 else -1 for bit in range(32)]
    return np.array(bits + [0] * 224, "<i2").tobytes()


@pytest.mark.parametrize("is_expanded", [False, True])
def test_read_segments_restores_the_gaps_of_a_triggered_file(tmp_path, is_expanded):
    def build_gap(block_count):
        return bytes(512 * block_count) if is_expanded else build_marker(block_count)

    first, second = NOISE[:2560], NOISE[2560:74_240]
    data = encode_pcm(first) + build_gap(2800) + encode_pcm(second) + build_gap(5) + build_gap(9)
    path = tmp_path / "20260519_060000T.WAV"
    path.write_bytes(build_wav(data, before=build_chunk(b"JUNK", bytes(460))))
    with AudioFile(path) as audio:
        segments = {start: np.concatenate(list(blocks)) for start, blocks in audio.read_segments()}
        assert not audio.is_seekable
        stored = list(map(audio.locate_stored_frame, [*segments, audio.sample_count]))
    assert stored == [0, 2560 + len(build_gap(2800)) // 2, len(data) // 2]
    assert list(segments) == [0, 2560 + 2800 * 256]
    assert_array_equal(np.concatenate(list(segments.values())), NOISE[:74_240])
    expected = np.concatenate([first, np.zeros(2800 * 256), second, np.zeros(14 * 256)])
    assert_array_equal(read_samples(path)[0], expected)


def test_read_segments_accepts_a_real_file_that_never_triggered(data):
    with AudioFile(data / "recorders" / "AudiomothNoBatCalls.WAV") as audio:
        assert (list(audio.read_segments()), audio.duration_s) == ([], pytest.approx(10, abs=0.01))


@pytest.mark.parametrize("container", ["WAV", "W64", "AIFF", "FLAC", "OGG"])
def test_read_segments_raises_only_audio_errors_on_corrupt_headers(tmp_path, container):
    path = tmp_path / "a"
    soundfile.write(path, NOISE[:5000], RATE_HZ, format=container)
    content = path.read_bytes()

    @settings(max_examples=25, deadline=None, derandomize=True)
    @given(st.integers(0, 110), st.binary(min_size=1, max_size=4))
    def read_corrupt_file(offset, patch):
        path.write_bytes(content[:offset] + patch + content[offset + len(patch) :])
        with suppress(AudioError), AudioFile(path) as audio:
            count = sum(len(block) for _, blocks in audio.read_segments() for block in blocks)
            assert count <= audio.sample_count

    read_corrupt_file()


def test_read_blocks_does_not_load_ffmpeg_for_wav_or_flac(tmp_path):
    for name in ("a.wav", "a.flac"):
        soundfile.write(tmp_path / name, NOISE, RATE_HZ)
    code = (
        "import sys, pathlib; from edgesound.audio.files import AudioFile\n"
        "for path in pathlib.Path(sys.argv[1]).iterdir(): list(AudioFile(path).read_blocks())\n"
        "print('av' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True) == "False\n"


def test_read_blocks_accepts_a_tag_that_is_not_utf8(tmp_path):
    path = tmp_path / "a.flac"
    with soundfile.SoundFile(path, "w", RATE_HZ, 1) as file:
        file.comment = "foret"
        file.write(NOISE)
    content = path.read_bytes().replace(b"foret", b"for\xeat")
    path.write_bytes(content[:22] + bytes(4) + content[26:])
    assert_array_equal(read_samples(path)[0], NOISE)
