"""Stage 1: the camera, the background, and the probability q that a pixel is foreground."""
