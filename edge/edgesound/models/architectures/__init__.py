"""One module for each classifier architecture. `registry` imports them by name, on demand.

A module exports `ROLES`, `REQUIRES_DIRECTORY`, a pydantic `Settings` class and
`create_classifier(settings, directory, threads)`.
"""
