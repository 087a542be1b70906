import subprocess
import sys
import zipfile
from pathlib import Path

import evenhand
from evenhand.utils.fingerprints import compute_code_version

PACKAGE_DIRECTORY = Path(evenhand.__file__).parent
SCRIPT = """
import sys
sys.path.insert(0, sys.argv[1])
from evenhand.utils import fingerprints
assert fingerprints.__file__.startswith(sys.argv[1])
print(fingerprints.compute_code_version())
"""


def compute_archive_version(archive_path, extra_files):
    with zipfile.ZipFile(archive_path, "w") as archive:
        for path in PACKAGE_DIRECTORY.rglob("*.py"):
            archive.write(path, path.relative_to(PACKAGE_DIRECTORY.parent))
        for name in extra_files:
            archive.writestr(f"evenhand/models/{name}", "VALUE = 1")
    return subprocess.check_output([sys.executable, "-c", SCRIPT, archive_path], text=True).strip()


def test_code_version_in_zip_depends_only_on_source(tmp_path):
    expected = compute_code_version.__wrapped__()
    assert compute_archive_version(tmp_path / "same.zip", ["notes.txt"]) == expected
    assert compute_archive_version(tmp_path / "changed.zip", ["extra.py"]) != expected
