"""Training of classifier heads and of whole networks on labelled recordings."""
