"""Comparison keys for species names."""


def normalize_name(name: str) -> str:
    return "".join(letter for letter in name.casefold() if letter.isalnum())
