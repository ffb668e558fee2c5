"""From a checked description and inputs to predictions. It never sees labels or the secret."""
