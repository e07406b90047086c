"""A radiograph's class, such as `hand_frontal`, from its header's untidy body part and view."""

import re
import unicodedata
from collections.abc import Iterator, Mapping

from pydicom.dataset import Dataset

from dicom_node.imaging.files import item, text

# The first pattern that matches whole words wins, so the particular precedes the general.
_BODY_PARTS = {
    "cervical-spine": r"C ?SPINE|CERVICAL\w*|HWS",
    "lumbar-spine": r"(L|LS|L S) ?SPINE|LUMB[AO]\w*|LOMBA\w+|LWS",
    "thoracic-spine": r"[TD] ?SPINE|(THORACIC|DORSAL) (SPINE|VERT\w*)|SPINE (THORACIC|DORSAL)|BWS",
    "sacrum": r"SACR\w+|S ?SPINE|COCCYX|SI ?JOINTS?",
    "spine": r"(WHOLE|FULL|TL|CT)? ?SPINE|VERTEBRAL COLUMN|SCOLIOSIS|RACHIS|COLU?M?NA|WIRBELSAULE",
    "clavicle": r"CLAVIC\w+",
    "shoulder": r"SHOULDERS?|SCAPULA|AC ?JOINTS?|ACROMIOCLAVICULAR|SCHULTER|EPAULE|H?OMBRO",
    "forearm": r"FORE ?ARMS?|LOWER ?ARM|RADIUS\w*|ULNA|UNTERARM|AVANT BRAS|ANTEBRA[CZ]O",
    "humerus": r"HUMERUS|UP(PER)? ?ARM|OBERARM",
    "elbow": r"ELBOWS?|ELL(EN)?BOGEN|COUDE|CODO|COTOVELO",
    "wrist": r"WRISTS?|SCAPHOID|CARPUS|HANDGELENK|POIGNET|MUNECA|PUNHO",
    "hand": r"HANDS?|MAINS?|MANOS?|MAOS?",
    "finger": r"FINGERS?|THUMBS?|DAUMEN|DOIGTS?",
    "pelvis": r"PELVI[SC]|ILIUM|BECKEN|BASSIN|BACIA",
    "hip": r"HIPS?|HUE?FTE|HANCHE|CADERA|QUADRIL",
    "femur": r"FEMUR|THIGH|UPPER ?LEG|OBERSCHENKEL",
    "knee": r"KNEES?|PATELLA|KNIE|GENOU|RODILLA|JOELHO",
    "ankle": r"ANKLES?|OSG|SPRUNGGELENK|CHEVILLE|TOBILLO|TORNOZELO",
    "leg": r"(LOW(ER)? ?)?LEGS?|TIB(IA)? ?(FIB\w*)?|FIBULA|CALF|UNTERSCHENKEL|JAMBE|PI?ERNA",
    "calcaneus": r"CALCANE\w+|HEEL",
    "foot": r"(FORE)?FOOT|FEET|FUSS|PIEDS?|PIE",
    "toe": r"TOES?|HALLUX",
    "arm": r"ARMS?",
    "ribs": r"RIBS?|RIPPEN",
    "chest": r"CHEST|TH?ORAX|THORACIC|LUNGS?|CXR|LUNGE|POUMONS?",
    "abdomen": r"ABD(OMEN|OMINAL|OME|O)?|KUB",
    "breast": r"BREASTS?|MAMMA",
    "sinus": r"SINUS(ES)?|PNS|NNH",
    "jaw": r"JAW|MANDIBLE|MAXILLA|TMJ|TEETH|DENTAL",
    "skull": r"SKULL|HEAD|CRANI(UM|O)|CRANE|SCHAE?DEL",
}
_VIEWS = {
    "oblique": r"(\w+ )?OBL(IQ\w*)?|[LR][AP]O|[LR]?(MLO|LMO)|SCHRAE?G",
    "lateral": r"LAT(ERAL\w*)?|LL|RL|LR|ML|LM|MEDIOLATERAL|LATERO ?MEDIAL|SEITLICH|PROFILE?|PERFIL",
    "axial": r"AX(IAL|ILLARY)?|SKYLINE|SUNRISE|TANGENTIAL|X?CC[LM]?|CRANIO ?CAUDAL|CAUDO ?CRANIAL",
    "frontal": r"AP|PA|A P|P A|DP|[LR]LD|FRONT(AL)?|(ANTER|POSTER)I?OR? ?(POSTERIOR|ANTERIOR)"
    r"|DORSO ?(PLANTAR|PALMAR)",
}
# SNOMED CT codes of PS3.16 CID 4009, 4010 and 4014. Other codes are read by their meaning.
_CODES = {
    **{"816094009": "chest", "51185008": "chest", "818981001": "abdomen", "76752008": "breast"},
    **{"816092008": "pelvis", "12921003": "pelvis", "29836001": "hip", "24136001": "hip"},
    **{"71341001": "femur", "68367000": "femur", "72696002": "knee", "30021000": "leg"},
    **{"70258002": "ankle", "56459004": "foot", "29707007": "toe", "80144004": "calcaneus"},
    **{"16982005": "shoulder", "51299004": "clavicle", "85050009": "humerus", "16953009": "elbow"},
    **{"14975008": "forearm", "74670003": "wrist", "85562004": "hand", "7569003": "finger"},
    **{"122494005": "cervical", "122495006": "thoracic spine", "122496007": "lumbar"},
    **{"89546000": "skull", "69536005": "skull", "113197003": "ribs", "2095001": "sinus"},
    **dict.fromkeys(["399348003", "272479007", "399033003", "399335002"], "frontal"),
    **dict.fromkeys(["399067008", "399173006", "399198007", "399260004", "399352003"], "lateral"),
    **dict.fromkeys(["399182000", "399368009", "399135007", "399356000"], "oblique"),
    **dict.fromkeys(["399061009", "399162004", "399110001"], "axial"),
}
_VAGUE = re.compile(
    r"EXTREM|\b(EXM|LIMB|UNKNOWN|UNSPECIFIED|UNDEFINED|OTHERS?|NONE|NULL|N ?A|DEFAULT|GENERAL"
    r"|TEST|PHANTOM|ANONYM\w*|REMOVED|BODY ?PART)\b"
)
_FILLERS = re.compile(r"\b(L|R|LT|RT|LEFT|RIGHT|BOTH|BILAT(ERAL)?|JOINT|XR)\b")
_DESCRIPTIONS = ("SeriesDescription", "AcquisitionDeviceProcessingDescription", "ProtocolName")
_MAX_CHARACTERS = 128


def header_class(header: Dataset) -> str | None:
    """Body part and view, or the body part alone if no view is stated.

    With no body part there is no class. A vague one, such as EXTREMITY, counts as none unless a
    description says more.
    """
    if not (part := _body_part(header)):
        return None
    return f"{part}_{view}" if (view := _view(header)) else part


def is_frontal(header: Dataset) -> bool:
    return _view(header) == "frontal"


def _body_part(header: Dataset) -> str | None:
    stated = [*_coded(header, "AnatomicRegionSequence"), _words(text(header, "BodyPartExamined"))]
    sideless = re.sub(r"^(LEFT|RIGHT|[LR]T?)\B|\B(LEFT|RIGHT|JOINT)$", "", stated[-1])  # LHAND
    if part := _first(_BODY_PARTS, [*stated, sideless]):
        return part
    # A term that the table lacks still makes a class, since a site uses it consistently.
    own_term = "-".join(_FILLERS.sub("", stated[-1]).lower().split())
    if 2 < len(own_term) <= 16 and not _VAGUE.search(stated[-1]):
        return own_term
    return _only(_BODY_PARTS, header) if any(stated) else None


def _view(header: Dataset) -> str | None:
    stated = [*_coded(header, "ViewCodeSequence"), _words(text(header, "ViewPosition"))]
    stated.append(_words(text(header, "BodyPartExamined")))
    return _first(_VIEWS, stated) or _only(_VIEWS, header)


def _coded(header: Dataset, keyword: str) -> list[str]:
    concept = item(header, keyword)
    code = text(concept, "CodeValue")
    if "-" in code:  # SNOMED RT, which most modalities still write
        from pydicom.sr.coding import snomed_mapping  # slow to import

        code = snomed_mapping["SRT"].get(code, "")
    return [_CODES.get(code, "").upper(), _words(text(concept, "CodeMeaning"))]


def _first(patterns: Mapping[str, str], phrases: list[str]) -> str | None:
    return next((name for words in phrases for name in _matches(patterns, words)), None)


def _only(patterns: Mapping[str, str], header: Dataset) -> str | None:
    """What a description names, if it names one thing: "PA and lateral" covers several images."""
    for keyword in _DESCRIPTIONS:
        if len(names := list(_matches(patterns, _words(text(header, keyword))))) == 1:
            return names[0]
    return None


def _matches(patterns: Mapping[str, str], words: str) -> Iterator[str]:
    for name, pattern in patterns.items() if words else ():
        words, count = re.subn(rf"\b({pattern})\b", " ", words)
        if count:
            yield name


def _words(raw: str) -> str:
    """Capitals without accents, parted by single spaces."""
    plain = unicodedata.normalize("NFKD", raw[:_MAX_CHARACTERS].upper()).encode("ascii", "ignore")
    return " ".join(re.findall("[A-Z]+", plain.decode()))
