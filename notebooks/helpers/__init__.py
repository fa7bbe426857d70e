"""Explorers and figures for each chapter. Readers may edit them, like the notebooks."""
