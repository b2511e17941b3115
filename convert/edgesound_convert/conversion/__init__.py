"""Conversion of published or trained weights to verified TFLite bundles."""
