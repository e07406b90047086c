import subprocess
import sys

import pytest

from index.errors import InputError
from index.store.database import Database, copy_database
from index.store.table import Table

NOTES = Table("notes", str)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("key", ["", "x" * 5000, "a\0b", "名", 0, ("a", 7)])
def test_any_text_is_a_key(tmp_path, key):
    database = Database(tmp_path, ["notes"])
    with database.write() as txn:
        NOTES.put(txn, "a", "other")
        NOTES.put(txn, key, "value")
    with database.read() as txn:
        assert (NOTES.get(txn, key), NOTES.count(txn)) == ("value", 2)


def test_a_prefix_is_whole_parts_and_numbers_sort_by_size(tmp_path):
    with Database(tmp_path, ["notes"]).write() as txn:
        for key in [("1.2", 300), ("1.2", 4), ("1.23", 1)]:
            NOTES.put(txn, key, str(key[1]))
        assert list(NOTES.scan(txn, "1.2")) == ["4", "300"]
        assert list(NOTES.scan(txn, "1.2", start=5)) == ["300"]


def test_erasing_in_one_process_leaves_no_trace_and_another_goes_on(tmp_path):
    database = Database(tmp_path, ["notes"])
    with database.write() as txn:
        for number in range(3000):
            NOTES.put(txn, f"{number}-SECRET", "SECRET")
            NOTES.put(txn, f"{number}-kept", "kept")
    with database.write() as txn:
        for number in range(3000):
            NOTES.delete(txn, f"{number}-SECRET")
    assert any(b"SECRET" in content for content in contents(tmp_path).values())

    program = "import sys, pathlib; from index.store.database import Database;"
    program += "Database(pathlib.Path(sys.argv[1]), ['other']).erase_deleted()"
    with database.read() as before:
        subprocess.run([sys.executable, "-c", program, tmp_path], check=True)
        assert NOTES.count(before) == 3000

    assert not any(b"SECRET" in content for content in contents(tmp_path).values())
    with database.write() as txn:
        NOTES.put(txn, "later", "later")
    with Database(tmp_path, ["notes"]).read() as txn:
        assert NOTES.count(txn) == 3001


def test_a_copy_holds_what_its_transaction_saw(tmp_path):
    database = Database(tmp_path / "a", ["notes"])
    with database.write() as txn:
        NOTES.put(txn, "k", "v")
    with database.read() as txn:
        copy_database(txn, tmp_path / "b")
    with Database(tmp_path / "b", ["notes"]).read() as txn:
        assert list(NOTES.scan(txn)) == ["v"]


def test_a_newer_format_is_refused_untouched(tmp_path):
    Database(tmp_path, ["notes"])
    (tmp_path / "FORMAT").write_text("2\n")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="format 2"):
        Database(tmp_path, ["notes", "more"])
    assert contents(tmp_path) == before


def test_files_are_private(tmp_path):
    Database(tmp_path / "store", ["notes"])
    assert {path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")} == {0}
