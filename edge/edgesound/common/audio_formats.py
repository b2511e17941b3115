"""File suffixes of the audio formats that can be read."""

SUFFIXES = {
    ".wav", ".wave", ".bwf", ".w64", ".rf64", ".aif", ".aiff", ".aifc", ".caf", ".au",
    ".flac", ".wv", ".ape", ".ogg", ".oga", ".opus", ".mp3", ".mp2", ".m4a", ".aac", ".wma", ".amr",
    ".mp4", ".3gp", ".mka", ".webm",
}  # fmt: skip
