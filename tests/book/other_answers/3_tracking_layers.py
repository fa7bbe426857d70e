"""Assignment 3 with sliding windows and plain lists, σ about the old b, and the last of any tie."""

from types import SimpleNamespace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.stats import norm


def robust(x, expected, sigma):
    inlier = 0.9 * norm.pdf(x, expected, sigma).prod(axis=-1)
    return inlier + 0.1, 1 - 0.1 / (inlier + 0.1)


def update_background(frames, b, sigma):
    weights = np.repeat(robust(frames, b, sigma)[1][..., None], 3, axis=-1)
    return np.average(frames, 0, weights), np.average((frames - b) ** 2, None, weights) ** 0.5


def gains(frame, w, layer, first, last):
    area = np.s_[first[0] : last[0] + 1, first[1] : last[1] + 1]
    patches = sliding_window_view(frame, layer.appearance.shape)[area][:, :, 0]
    weights = sliding_window_view(w, layer.mask.shape)[area]
    p_f = robust(patches, layer.appearance, layer.sigma)[0]
    terms = np.log(layer.mask * p_f + (1 - layer.mask) * 0.1) - np.log(0.1)
    return (weights * terms).sum(axis=(2, 3))


def search_area(path, radius, limit, momentum):
    centre = 2 * path[-1] - path[-2:][0] if momentum else path[-1]
    return [
        [min(max(centre[axis] + side, 0), limit[axis]) for axis in (0, 1)]
        for side in (-radius, radius)
    ]


def pixel_weights(patch, p_b, z, layer):
    p_f, r = robust(patch, layer.appearance, layer.sigma)
    foreground_term = layer.mask * p_f
    zs = z * foreground_term / (foreground_term + p_b - layer.mask * p_b)
    return zs, zs * r


def track(clip, start, corner, radius, momentum):
    rows, columns = start.mask.shape
    limit = clip.frames.shape[1] - rows, clip.frames.shape[2] - columns
    layer, path = SimpleNamespace(**vars(start)), [tuple(corner)]
    mask_weight = colour_weight = 1
    for frame, p_b, w, z in list(zip(clip.frames, clip.p_b, clip.w, clip.z, strict=True))[1:]:
        first, last = search_area(np.array(path), radius, limit, momentum)
        table = gains(frame, w, layer, first, last)
        top, left = np.argwhere(table == table.max())[-1] + first
        path.append((top, left))
        box = np.s_[top : top + rows, left : left + columns]
        zs, zsr = pixel_weights(frame[box], p_b[box], z[box], layer)
        mask_weight, colour_weight = mask_weight + z[box], colour_weight + zsr
        layer.mask = layer.mask + (zs - z[box] * layer.mask) / mask_weight
        rate = (zsr / colour_weight)[:, :, None]
        layer.appearance = layer.appearance + rate * (frame[box] - layer.appearance)
    return np.array(path), layer.mask, layer.appearance
