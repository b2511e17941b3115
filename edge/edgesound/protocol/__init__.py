"""The wire format, shared by recorders and gateways."""
