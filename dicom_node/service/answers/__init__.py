"""From a question to similar cases, as rows or as a report."""
