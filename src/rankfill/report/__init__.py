"""From results' frames to figures and formatted tables."""
