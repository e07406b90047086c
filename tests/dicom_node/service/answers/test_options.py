import numpy as np
import pytest

from dicom_node.service.answers.options import Options, parse_options
from index.errors import InputError


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", Options()),
        ("*", Options()),
        ("*seed=56.2,86.3,-115 k=5*", Options(seed=(56.2, 86.3, -115), k=5)),
        ("SE = 1, 2, 3;  K=2", Options(seed=(1, 2, 3), k=2)),
        (
            "sc=a f=2 l=benign, small cell",
            Options(scope="all", finding=2, labels=("benign", "small cell")),
        ),
    ],
)
def test_options_are_read_as_people_type_them(text, expected):
    assert parse_options(text) == expected


@pytest.mark.parametrize(
    "text",
    ["CT CHEST", "k=0", "k=1001", "k=five", "k=", "k=1 k=2", "seed=1,2", "seed=nan,0,0", "x=1"],
)
def test_a_mistake_is_named_within_an_error_comment(text):
    with pytest.raises(InputError) as error:
        parse_options(text)
    assert len(str(error.value)) <= 64


def test_random_text_gives_options_or_an_input_error():
    rng, parts = np.random.default_rng(0), [*"skmdlf=,; *-.1e²", "seed=", "k=", "scope="]
    outcomes = set()
    for _ in range(3000):
        try:
            outcomes.add(type(parse_options("".join(rng.choice(parts, rng.integers(9))))))
        except InputError:
            outcomes.add(InputError)
    assert outcomes == {Options, InputError}
