"""A PostgreSQL server on loopback, from Debian's packages postgresql and libpostgresql-jdbc-java."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

DRIVER = Path(os.environ.get("POSTGRESQL_JDBC", "/usr/share/java/postgresql.jar"))
PASSWORD = "hunter2"


@dataclass(frozen=True)
class Postgres:
    programs: Path
    port: int

    @property
    def url(self):
        """The job's account owns the schema `public`, and has no other rights."""
        return f"jdbc:postgresql://127.0.0.1:{self.port}/postgres?user=job&password={PASSWORD}"

    def sql(self, statements):
        """Run them as the administrator, and give the lines that they print."""
        address = f"postgresql://dba:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        call = [self.programs / "psql", "--no-psqlrc", "-qAt", address, "--command", statements]
        done = subprocess.run(call, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()


@contextmanager
def postgres_server():
    found = [
        *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")),
        *filter(None, [shutil.which("initdb")]),
    ]
    if not found or not DRIVER.exists():
        pytest.skip(f"PostgreSQL's server, or its JDBC driver at {DRIVER}, is not installed")
    programs = Path(found[-1]).resolve().parent
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses root

    with tempfile.TemporaryDirectory() as folder:  # pytest's own are closed to other users

        def run(program, *arguments):
            call = [programs / program, "--pgdata=data", *arguments]
            subprocess.run(call, cwd=folder, user=user, stdout=subprocess.DEVNULL, check=True)

        Path(folder, "password").write_text(PASSWORD)
        for path in (folder, Path(folder, "password")) if user else ():
            shutil.chown(path, user)
        run("initdb", "--username=dba", "--pwfile=password", "--auth=md5", "-E", "UTF8", "--no-locale", "-N")
        options = f"-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off"
        run("pg_ctl", "start", "--log=log", "--options", options)
        try:
            server = Postgres(programs, port)
            server.sql(f"CREATE ROLE job LOGIN PASSWORD '{PASSWORD}'; CREATE ROLE shop")
            yield server
        finally:
            run("pg_ctl", "stop", "--mode=immediate")
