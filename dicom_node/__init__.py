"""A headless DICOM node that answers: show me cases like this one."""
