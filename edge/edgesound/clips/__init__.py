"""Audio stored on the recorder: clips of events and scheduled samples."""
