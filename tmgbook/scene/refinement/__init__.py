"""Stage 4: EM on all the layers together, from the masks and poses of the earlier stages."""
