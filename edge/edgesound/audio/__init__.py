"""Audio files, resampling, framing and buffering."""
