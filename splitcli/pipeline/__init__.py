"""Where the stages meet: scan, decide, copy, record, commit."""
