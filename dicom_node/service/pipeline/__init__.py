"""From the spool to the index and the outbox. Pushes, imports and backfills share it."""
