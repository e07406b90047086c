"""The service's own records: jobs, problems, aliases, provenance and the audit trail."""
