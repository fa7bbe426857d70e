"""A whole video: its shots, their windows, and the stitching of the windows' results."""
