"""What every layer shares: the incomplete matrix, errors, shards, progress and the model archive."""
