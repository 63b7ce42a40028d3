"""The mathematics: an `Observed` matrix in, small frozen results out."""
