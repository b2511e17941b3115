"""Generates the broker's, the gateway's and each station's files from a table of sites."""
