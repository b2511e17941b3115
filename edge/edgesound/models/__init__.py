"""Classifiers, which compute scores from samples. `registry` loads them."""
