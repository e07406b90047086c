"""The LMDB store of cases, descriptors, labels and models."""
