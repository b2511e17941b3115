"""Audio sources: microphones and files."""
