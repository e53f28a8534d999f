import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.gateway import run


def test_a_backup_taken_under_traffic_can_be_served_from(gate, user, start, tmp_path):
    user.chat()
    (restored := tmp_path / "restored" / "data").mkdir(parents=True)

    with ThreadPoolExecutor(1) as pool:
        backup = pool.submit(run, "backup", restored, "--data-dir", gate.data_dir, cwd=tmp_path)
        while not backup.done():
            assert user.chat().is_success

    assert backup.result().returncode == 0, backup.result().stderr
    [file] = restored.iterdir()
    assert file.stat().st_mode & 0o777 == 0o600
    shutil.copy(gate.data_dir / "master.key", restored)
    copied = start(None, folder="restored").rows(user=user.name)
    assert copied and copied[:-1] == user.rows()[: len(copied) - 1]


@pytest.mark.slow
def test_a_backup_overwrites_nothing_and_invents_nothing(gate, tmp_path):
    (target := tmp_path / "kept").write_text("precious")

    taken = run("backup", target, "--data-dir", gate.data_dir, cwd=tmp_path)
    missing = run("backup", "copy", cwd=tmp_path)

    assert taken.returncode and "exists already" in taken.stderr
    assert missing.returncode and "no database" in missing.stderr
    assert [file.read_text() for file in tmp_path.iterdir()] == ["precious"]
