"""Generated studies for the demo and for tests. They show no person, and say so."""

from dicom_node.synthetic.ct import DEFAULT_NODULES, SyntheticNodule, ct_study
from dicom_node.synthetic.marks import mark
from dicom_node.synthetic.radiographs import BODY_PARTS, radiograph

__all__ = ["BODY_PARTS", "DEFAULT_NODULES", "SyntheticNodule", "ct_study", "mark", "radiograph"]
