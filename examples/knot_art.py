"""Shade a trefoil knot, and draw it with one line. This makes the picture in docs/art.md.

Run it in any folder: it writes knot.png (the source image), knot.svg (for a plotter) and art.png (the preview).
"""

import numpy as np
from PIL import Image
from scipy import ndimage

import lehr

LIGHT = np.array([-0.5, -0.6, 0.62])
HIGHLIGHT = (LIGHT + np.array([0, 0, 1])) / np.linalg.norm(LIGHT + np.array([0, 0, 1]))


def knot_heights(size):
    """How far each pixel of a knotted tube stands above the paper, in pixels: a ball is rolled along the knot."""
    unit, angles = size / 6.8, np.linspace(0, 2 * np.pi, 4 * size)
    radius = 0.56 * unit
    across = size * 0.5 + unit * (np.sin(angles) + 2 * np.sin(2 * angles))
    down = size * 0.566 + unit * (np.cos(angles) - 2 * np.cos(2 * angles))
    up = unit * (1.4 - 0.8 * np.sin(3 * angles))
    heights = np.zeros((size, size))
    for x, y, z in zip(across, down, up, strict=True):
        window = np.s_[int(y - radius) : int(y + radius) + 2, int(x - radius) : int(x + radius) + 2]
        rows, columns = np.ogrid[window]
        inside = radius**2 - (columns - x) ** 2 - (rows - y) ** 2
        heights[window] = np.maximum(heights[window], np.where(inside > 0, z + np.sqrt(abs(inside)), 0))
    return heights


def knot_image(size=1000):
    heights = knot_heights(size)
    gradient_y, gradient_x = np.gradient(heights)
    normals = np.dstack([-gradient_x, -gradient_y, np.ones_like(heights)])
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    # A place is in shadow as far as the surface towards the light rises above it.
    overhang = ndimage.shift(heights, (0.035 * size, 0.03 * size), order=0) - heights
    shadow = ndimage.gaussian_filter((overhang > 0.07 * size).astype(float), 0.012 * size)
    tube = 0.62 * (normals @ LIGHT).clip(0) ** 1.4 + 0.4 * (normals @ HIGHLIGHT).clip(0) ** 50
    # As in a diagram of a knot, a gap shows which strand passes underneath.
    beneath = ndimage.maximum_filter(heights, size // 50) - heights > 0.08 * size
    greys = np.where((heights > 0) & ~beneath, tube * (1 - 0.8 * shadow), 1)
    return Image.fromarray((255 * greys.clip(0, 1)).astype(np.uint8))


if __name__ == "__main__":
    knot_image().save("knot.png")
    drawing = lehr.art("knot.png", page="200x200", margin=2, pen=0.4, gamma=1, seed=0)
    drawing.save("knot.svg")
    drawing.preview(1200).quantize(4).save("art.png", optimize=True)
    print(drawing)
