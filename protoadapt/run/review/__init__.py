"""`protoadapt review`: a local page on which a user answers a run's questions."""
