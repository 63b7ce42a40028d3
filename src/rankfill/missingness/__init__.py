"""How cells come to be missing: hold-outs that imitate it."""
