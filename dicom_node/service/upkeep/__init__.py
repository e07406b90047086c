"""The life of stored data: retention, erasure, backup and verification."""
