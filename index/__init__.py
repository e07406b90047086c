"""Cases as arrays: describing, learning, storing and searching. Knows nothing of DICOM."""
