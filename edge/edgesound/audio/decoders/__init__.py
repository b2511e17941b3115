"""Decoders of audio files. None of them takes a length from a header unchecked."""
