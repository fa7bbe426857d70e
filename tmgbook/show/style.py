"""The book's plot style. The colours are Okabe and Ito's, safe for colour-blind readers."""

from pathlib import Path

import matplotlib as mpl
from PIL import ImageFont

BLUE, ORANGE, GREEN, PINK = "#0072B2", "#E69F00", "#009E73", "#CC79A7"
SKY, RED, YELLOW = "#56B4E9", "#D55E00", "#F0E442"
COLOURS = (BLUE, ORANGE, GREEN, PINK, SKY, RED, YELLOW)
TEXT_COLOUR, GREY = "#222222", "#BBBBBB"
FONT = ImageFont.truetype(Path(mpl.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), 13)
LINE_HEIGHT = 18  # pixels
PAGE_WIDTH = 840  # pixels; the width of JupyterLab's output area in a window of 1280


def use_style() -> None:
    """Set Matplotlib's `rcParams` to match the book's pictures."""
    mpl.rcParams.update(
        {
            "axes.prop_cycle": mpl.cycler(color=COLOURS),  # type: ignore[attr-defined]
            "axes.spines.right": False,
            "axes.spines.top": False,
            "axes.titlesize": 10,
            "figure.constrained_layout.use": True,
            "figure.dpi": 100,
            "figure.facecolor": "white",
            "figure.figsize": (7, 2.8),
            "font.size": 9.5,
            "image.cmap": "gray",
            "legend.frameon": False,
        }
    )
