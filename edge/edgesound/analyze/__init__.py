"""Analysis of recordings on disk, with the same pipeline as live audio."""
