"""CSV files that people write: case tables and label files."""
