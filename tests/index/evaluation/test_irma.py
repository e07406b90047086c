import csv
import shutil

import pytest
from PIL import Image

from index.errors import InputError
from index.evaluation.irma import CodeTree, evaluate_irma, is_irma_folder
from index.radiographs.kind import RadiographKind
from tests import films, needs

HIP, HAND = "1121-120-960-700", "1121-110-415-700"


def test_the_error_reproduces_every_example():
    tree = CodeTree.read(needs.data("irma/codes.txt"))
    examples = list(csv.DictReader(needs.data("irma/examples.csv").read_text().splitlines()))
    errors = [tree.error(example["truth"], example["predicted"]) for example in examples]
    assert len(errors) == 28
    assert errors == pytest.approx([float(example["error"]) for example in examples], abs=1e-6)


@pytest.fixture
def folder(tmp_path):
    """Hips and hands in IRMA's layout. The last is a hand of no class, coded as a hip."""
    hips, hands = (
        [row for row in films.rows() if row.label.name == name][::8]
        for name in ("hip_frontal", "hand_frontal")
    )
    parts = {
        ("train", "02"): [(row, HIP, "1") for row in hips[:15]]
        + [(r, HAND, "2") for r in hands[:15]],
        ("test", "03"): [(hips[16], HIP, "1"), (hands[16], HAND, "2"), (hands[0], HIP, "\\N")],
    }
    for (part, number), entries in parts.items():
        images = tmp_path.joinpath(*[f"ImageCLEFmed2009_{part}.{number}"] * 2)
        images.mkdir(parents=True)
        lines = ["image_id;irma_code;05_class"]
        for at, (row, code, group) in enumerate(entries):
            Image.open(row.image).save(images / f"{number}{at}.png")
            lines.append(f"{number}{at};{code};{group}")
        (tmp_path / f"ImageCLEFmed2009_{part}_codes.{number}.csv").write_text("\r\n".join(lines))
    return tmp_path


def test_a_folder_in_its_own_layout_is_scored(folder):
    assert is_irma_folder(folder)
    assert not is_irma_folder(needs.data("radiographs"))
    with pytest.raises(InputError, match=r"put codes\.txt"):
        evaluate_irma(folder, RadiographKind(folder))

    tree = CodeTree.read(shutil.copy(needs.data("irma/codes.txt"), folder / "codes.txt"))
    scores = evaluate_irma(folder, RadiographKind(folder)).scores
    assert scores["irma_error"]["edges"] == pytest.approx(tree.error(HIP, HAND))
    assert (scores["queries"], scores["methods"]["edges"]["accuracy"]) == (2, 1)
