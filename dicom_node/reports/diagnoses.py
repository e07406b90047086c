"""What may be said of another patient's label.

A label is whatever someone typed into a table, and that could be a name. Only words that are
listed here reach a report.
"""

import re
from typing import NamedTuple

from index.cases import KindName


class Diagnosis(NamedTuple):
    code: str  # SNOMED CT
    meaning: str


UNKNOWN = Diagnosis("261665006", "Unknown")
INDETERMINATE = Diagnosis("82334004", "Indeterminate")
MALIGNANT = Diagnosis("21594007", "Malignant")

# Each diagnosis, and the other ways to write it.
DIAGNOSES: dict[Diagnosis, tuple[str, ...]] = {
    Diagnosis("30807003", "Benign"): ("benignity",),
    MALIGNANT: ("malignancy", "cancer"),
    INDETERMINATE: ("uncertain", "equivocal"),
    Diagnosis("1187425009", "Carcinoma"): (),
    Diagnosis("1187332001", "Adenocarcinoma"): ("adeno", "invasive adenocarcinoma", "luad"),
    Diagnosis("1162767002", "Squamous cell carcinoma"): ("squamous", "squamous carcinoma", "lusc"),
    Diagnosis("74364000", "Small cell carcinoma"): ("small cell", "small cell cancer", "sclc"),
    Diagnosis("128632008", "Non-small cell carcinoma"): ("non small cell cancer", "nsclc"),
    Diagnosis("22687000", "Large cell carcinoma"): ("large cell",),
    Diagnosis("189607006", "Carcinoid tumor"): ("carcinoid", "carcinoid tumour"),
    Diagnosis("128462008", "Metastasis"): ("metastases", "metastatic"),
    Diagnosis("1163043007", "Lymphoma"): (),
    Diagnosis("1187396000", "Sarcoma"): (),
    Diagnosis("51398009", "Hamartoma"): (),
    Diagnosis("45647009", "Granuloma"): ("calcified granuloma",),
    Diagnosis("233604007", "Pneumonia"): (),
    Diagnosis("409774005", "Inflammation"): ("inflammatory",),
    Diagnosis("44132006", "Abscess"): (),
    Diagnosis("112674009", "Fibrosis"): (),
    Diagnosis("12402003", "Scar"): (),
    Diagnosis("59441001", "Lymph node"): ("intrapulmonary lymph node",),
}

_FILLERS = {"lung", "pulmonary", "primary", "nodule", "of", "the"}
_CLASS_VOCABULARY = """
abdomen ankle arm babygram body bone breast calcaneus cervical chest clavicle coccyx cranium cspine
dental elbow extremity eye face facial femur fibula finger fingers foot forearm hand head heart
heel hip humerus jaw joint kidney knee leg limb lspine lumbar lung mandible mastoid maxilla nasal
neck orbit patella pelvis radius rib ribs sacroiliac sacrum scaphoid scapula shoulder sinus sinuses
skull spine sspine sternum teeth thigh thoracic thorax thumb tibia tmj toe toes tspine ulna wrist
zygoma chestabdomen abdomenpelvis wholebody wholespine upper lower whole left right bilateral
ap pa ll rl lld rld rlo llo lao rao lpo rpo cc ml mlo lm lat frontal lateral oblique axial coronal
sagittal anteroposterior posteroanterior decubitus erect supine prone portable flexion extension
view projection radiograph xray mammogram mixed other unknown synthetic class type group
no not non with without and or finding normal abnormal healthy positive negative benign malignant
indeterminate fracture fractured dislocation hardware implant prosthesis arthritis osteoarthritis
scoliosis atelectasis cardiomegaly consolidation covid edema oedema effusion emphysema fibrosis
hernia infiltration mass nodule opacity pleural thickening pneumonia pneumothorax tuberculosis
bacterial viral calcification
"""
_CLASS_WORDS = frozenset(_CLASS_VOCABULARY.split())
_IRMA_CODE = re.compile(r"[0-9a-z*]{4}(-[0-9a-z*]{3}){3}")
_SHORT_TOKEN = re.compile(r"[a-z]|[0-9]{1,3}")


def _words(label: str) -> list[str]:
    """A question mark counts as one, since it turns a diagnosis into a guess."""
    return re.findall(r"[^\W\d_]+|\d+|\?", label.lower())


def _key(label: str) -> str:
    return "".join(word for word in _words(label) if word not in _FILLERS)


_BY_KEY = {
    _key(spelling): diagnosis
    for diagnosis, spellings in DIAGNOSES.items()
    for spelling in (diagnosis.meaning, *spellings)
}


def diagnosis_of(label: str | None) -> Diagnosis:
    """The whole label must match, or `not malignant` would read as `malignant`."""
    return _BY_KEY.get(_key(label or ""), UNKNOWN)


def radiograph_class(label: str | None) -> str | None:
    """The label, if it is an IRMA code or names only anatomy, views and findings."""
    if not label or len(label) > 64 or not (label.isascii() and label.isprintable()):
        return None
    if _IRMA_CODE.fullmatch(label) and label[0].isdigit():
        return label
    # One letter or short number tells classes apart; several could be initials or a date.
    others = [word for word in _words(label) if word not in _CLASS_WORDS]
    return label if len(others) <= 1 and all(map(_SHORT_TOKEN.fullmatch, others)) else None


def shown_label(kind: KindName, label: str | None) -> str:
    """The label in words that are safe to show to someone who may not know the patient."""
    if kind == "radiograph":
        return radiograph_class(label) or "unknown"
    return diagnosis_of(label).meaning.lower()
