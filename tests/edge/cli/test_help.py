"""Every command and parameter has help text."""

import subprocess
import sys

from typer.main import get_command

from edgesound.cli import app


def _iterate_help_texts(command, name="edgesound"):
    yield name, command.help
    for parameter in command.params:
        if not parameter.hidden:
            yield f"{name} {parameter.opts[0]}", parameter.help
    for subcommand_name, subcommand in getattr(command, "commands", {}).items():
        yield from _iterate_help_texts(subcommand, f"{name} {subcommand_name}")


def test_help_texts_are_sentences():
    texts = {name: (text or "").strip() for name, text in _iterate_help_texts(get_command(app))}
    assert "edgesound train soundscape --mixer" in texts
    assert [
        name for name, text in texts.items() if not (text[:1].isupper() and text[-1] == ".")
    ] == []


def test_import_cli_loads_no_heavy_dependency():
    code = "import sys, edgesound.cli; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pydantic", "yaml", "edgesound_convert", "edgesound_gateway"} & set(
        modules
    )
