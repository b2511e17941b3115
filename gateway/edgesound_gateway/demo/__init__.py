"""A recorder, a broker and a gateway in one process."""
