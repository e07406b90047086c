"""The running node: jobs, answers, the outbox and upkeep."""
