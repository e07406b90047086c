"""Trains the networks that tell nodules from other bright blobs in the lung."""
