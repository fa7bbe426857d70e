"""The default's initialisation, split-merge moves and model selection. None is in the paper.

Start reading at `initializer`. This package imports the paper's EM, and never the reverse.
"""
