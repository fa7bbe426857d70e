"""Stage 2: divide the foreground into objects, by tracking layers of compact support."""
