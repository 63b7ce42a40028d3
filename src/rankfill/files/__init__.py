"""Users' files: `read` turns them into frames, and `write` gives them back filled."""
