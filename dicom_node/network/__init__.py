"""DICOM on the wire: the listener, access control and the clients."""
