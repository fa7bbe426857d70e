"""Stage 3: divide an object into a root and parts that rotate about joints."""
