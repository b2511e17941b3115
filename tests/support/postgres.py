"""A temporary PostgreSQL server on loopback."""

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

from support.tools import find_free_port


class Postgres:
    def __init__(self):
        initdb_paths = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        if not initdb_paths:
            pytest.skip("PostgreSQL is not installed")
        self._bin_directory = initdb_paths[-1].parent
        self._directory = Path(tempfile.mkdtemp())
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
        self._port, self._database_numbers = find_free_port(), itertools.count()

    def _run_program(self, program, *arguments):
        command = [self._bin_directory / program, "-D", self._directory / "data", *arguments]
        subprocess.run(command, user=self._user, cwd="/", check=True, stdout=subprocess.DEVNULL)

    def __enter__(self):
        if self._user:
            shutil.chown(self._directory, self._user)
        self._run_program(
            "initdb", "--username=test", "--auth=trust", "--no-sync", "--encoding=UTF8"
        )
        options = f"-h 127.0.0.1 -p {self._port} -k {self._directory}"
        self._run_program("pg_ctl", "start", "-l", self._directory / "log", "-o", options)
        return self

    def create_database(self):
        """Returns its URL."""
        server_url = f"postgresql://test@127.0.0.1:{self._port}"
        name = f"db{next(self._database_numbers)}"
        with psycopg.connect(f"{server_url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server_url}/{name}"

    def __exit__(self, *_):
        self._run_program("pg_ctl", "stop", "--mode=immediate")
        shutil.rmtree(self._directory)
