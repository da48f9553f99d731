"""A throwaway PostgreSQL on a Unix socket."""

import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg


class Postgres:
    def __enter__(self):
        found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
        assert found[0], "PostgreSQL is not installed; `make test` installs it"
        self._bin = Path(found[0]).resolve().parent
        self.folder = Path(tempfile.mkdtemp(prefix="lw-pg-"))
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run("initdb", "--no-sync", "-A", "trust", "-U", "test", "-E", "UTF8")
        options = f"-k {self.folder} -c listen_addresses= -c fsync=off"
        self._run("pg_ctl", "start", "-w", "-l", self.folder / "log", "-o", options)
        return self

    def __exit__(self, *_):
        self._run("pg_ctl", "stop", "-m", "immediate")
        shutil.rmtree(self.folder)

    def new_database(self):
        name = f"board_{uuid.uuid4().hex}"
        where = {"host": str(self.folder), "user": "test", "dbname": "postgres"}
        with psycopg.connect(**where, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"postgresql://test@/{name}?host={self.folder}"

    def _run(self, program, *args):
        argv = [self._bin / program, "-D", self.folder / "data", *args]
        subprocess.run(argv, user=self._user, cwd="/", check=True, stdout=subprocess.DEVNULL)
