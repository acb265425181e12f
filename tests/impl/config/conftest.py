import json

import pytest

from mcpslots.config.dialects import DIALECTS, GENERIC
from mcpslots.config.files import load_config
from tests.support.saved_files import save


@pytest.fixture
def write(tmp_path):
    """Writes bytes, text or JSON to a path, or to the usual file of a dialect."""

    def write(where, content):
        if dialect := DIALECTS.get(where):
            where = (dialect.workspace_files + dialect.home_files)[0]
        return save(tmp_path / where, content)

    return write


@pytest.fixture
def read(write, tmp_path):
    def read(where, content, **environ):
        return load_config(write(where, content), workspace=tmp_path, environ=environ)

    return read


@pytest.fixture
def read_entry(read):
    """One server, in the usual file of a dialect or in a file of no known client."""

    def read_entry(dialect, entry, **environ):
        if dialect == "codex":
            lines = (f"{key} = {json.dumps(value)}" for key, value in entry.items())
            content = "\n".join(["[mcp_servers.s]", *lines])
        else:
            content = {DIALECTS.get(dialect, GENERIC).tables[0][0]: {"s": entry}}
        (server,) = read("servers.json" if dialect == "generic" else dialect, content, **environ)
        return server

    return read_entry
