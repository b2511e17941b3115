"""Evaluation of models and settings on labelled audio, and threshold tuning."""
