"""Save a fitted model as images, videos and tables."""

from tmgbook.results.saving import save_results

__all__ = ["save_results"]
