"""From DICOM objects to arrays, geometry and marks."""
