"""The command in this process, since starting one takes most of a test's time."""

import io
import os
import subprocess
import sys

import pytest

from gateway.cli import main
from tests.harness.gateway import clean_environment


@pytest.fixture
def tallygate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def tallygate(*arguments, input="", **environment):
        monkeypatch.setattr(os, "environ", clean_environment(**environment))
        monkeypatch.setattr(sys, "argv", ["tallygate", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.StringIO(input))
        with pytest.raises(SystemExit) as ended:
            main()
        return subprocess.CompletedProcess(arguments, ended.value.code, *capsys.readouterr())

    return tallygate
