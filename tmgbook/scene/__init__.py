"""GLOMO's default: the paper's layers, extended to real video. Start reading at `fit`.

Chapter 10 derives the stages, and docs/scene.md states their objectives. Images are float32
(height, width, channels). T is the number of frames, and C of channels. Equation numbers are
those of Titsias and Williams (2004).
"""
