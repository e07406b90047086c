import re
import tomllib
from pathlib import Path

import msgspec
import pytest

from dicom_node.config import Config, Peer, Section, load_config
from index.errors import InputError

ROOT = Path(__file__).parents[2]


def test_the_example_shows_every_key_with_its_default(tmp_path):
    text = re.sub(r"^#(?=\S)", "", (ROOT / "conf/dicom-node.toml").read_text(), flags=re.M)
    (tmp_path / "all.toml").write_text(text)
    config, written = load_config(tmp_path / "all.toml"), tomllib.loads(text)
    assert msgspec.structs.replace(config, tls=None, peers=()) == Config(data_dir=config.data_dir)
    assert config.peers == (Peer(ae_title="PACS", host="127.0.0.1", port=11113),)
    assert config.tls.key == tmp_path / "node.key"
    assert set(written) == set(Config.__struct_fields__)
    for name in set(written) - {"data_dir", "peers"}:
        assert set(written[name]) == set(getattr(config, name).__struct_fields__)
    assert set(written["peers"][0]) == set(Peer.__struct_fields__)


def test_the_reference_page_names_every_key():
    page = (ROOT / "docs/configuration.md").read_text()
    sections = [section for section in Section.__subclasses__() if section is not Config]
    assert [key for s in sections for key in s.__struct_fields__ if f"`{key}`" not in page] == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[intake]\nquiet_second = 1", "did you mean `quiet_seconds`"),
        ("[listen]\nport = 70000", "listen.port"),
        ("[listen]\nae_title = 'SIMILAR'", "must differ"),
        ("[listen]\nae_title = 'MUCH_TOO_LONG_FOR_DICOM'", "1 to 16"),
        ("[[peers]]\nae_title = 'A'", "missing key `host`"),
        ("[[peers]]\nae_title = 'A'\nhost = 'a'\nmay = ['stor']", "'stor'"),
        ("[[peers]]\nae_title = 'A'\nhost = 'a'\nsend_reports = 'all'", "no port"),
        ("data_dir = /var/lib", "line 1"),
        ("data_dir = 3", "path in quotes"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(InputError, match=re.escape(cause)):
        load_config(tmp_path / "c.toml")
