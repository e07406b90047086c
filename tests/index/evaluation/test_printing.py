import json
from html.parser import HTMLParser

import numpy as np

from index.evaluation.page import to_html
from index.evaluation.report import Figure, Report, Table
from index.evaluation.text import to_json, to_text

MARKUP = '"><script>alert(1)</script>'
TABLE = Table("Precision", ["Method", "P@7"], [["sdr", "91.2%"], ["volume", "9%"]], "Four folds.")


def test_text_aligns_figures_to_the_right_and_leaves_pictures_out():
    assert to_text(Report("Nodules", [TABLE, Figure("Plot", b"")], {})).splitlines() == [
        "Nodules",
        "=======",
        "",
        "Precision",
        "Method    P@7",
        "------  -----",
        "sdr     91.2%",
        "volume     9%",
        "Four folds.",
    ]


def test_a_label_cannot_steer_the_terminal():
    assert "\x1b" not in to_text(Report("", [Table("", ["label"], [["\x1b[2J"]])], {}))


def test_json_is_strict_and_unrounded():
    scores = {"dice": np.float64(1 / 3), "at": {7: np.array([0.5, np.nan])}, "p": float("inf")}
    found = json.loads(to_json(Report("Nodules", [TABLE], scores)))
    assert (found["dice"], found["at"], found["p"]) == (1 / 3, {"7": [0.5, None]}, None)
    assert found["tables"][0]["rows"] == TABLE.rows


def test_the_page_keeps_text_as_text_and_needs_no_other_file():
    sections = [Table(MARKUP, [MARKUP], [[MARKUP]], MARKUP), Figure(MARKUP, b"png", MARKUP)]
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(to_html(Report(MARKUP, sections, {})))
    assert "script" not in dict(tags)
    assert texts.count(MARKUP) == 10
    assert dict(tags)["img"] == {"alt": MARKUP, "src": "data:image/png;base64,cG5n"}
    assert all(attributes.get("href", "#").startswith("#") for _, attributes in tags)
