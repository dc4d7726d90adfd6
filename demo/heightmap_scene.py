"""A generated town, and elevation models of it with the faults that stereo matching has."""

import numpy as np


def smooth_noise(shape: tuple[int, int], scale: float, random: np.random.Generator) -> np.ndarray:
    """Noise of deviation 1, in blobs about `scale` cells across."""
    rows, columns = np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1])
    spectrum = np.fft.rfft2(random.normal(size=shape))
    noise = np.fft.irfft2(spectrum * np.exp(-4 * scale**2 * (rows**2 + columns**2)), shape)
    return (noise - noise.mean()) / noise.std()


def town(height: int = 300, width: int = 300, seed: int = 3) -> np.ndarray:
    """Heights in metres on a 1 m grid: blocks of houses, a river, a wooded hill and an arena."""
    random = np.random.default_rng(seed)
    y, x = np.mgrid[:height, :width].astype(float)
    hill = 22 * np.exp(-((np.hypot(x - 0.9 * width, y - 0.08 * height) / (0.26 * width)) ** 2))
    ground = 42 + hill + 0.7 * smooth_noise((height, width), 60, random)
    from_river = np.abs(y - height * (0.92 - 0.3 * x / width + 0.06 * np.sin(7 * x / width)))
    from_arena = np.hypot((x - 0.38 * width) / 1.25, y - 0.4 * height)

    along, across = 0.96 * x + 0.28 * y, 0.96 * y - 0.28 * x + width
    from_street = np.minimum(20 - np.abs(along % 48 - 24), 15 - np.abs(across % 38 - 19))
    storeys = random.integers(2, 7, (64, 64))[
        (along // 16).astype(int) % 64, (across // 19).astype(int) % 64
    ]
    roofs = 3 * storeys + 0.55 * (5 - np.abs(from_street - 5))
    urban = (from_river > 22) & (from_arena > 46) & (hill < 5)
    surface = ground + np.where(urban & (from_street > 0) & (from_street < 10), roofs, 0)

    seats = 2 + 0.9 * (from_arena - 14)
    surface += np.where((from_arena > 14) & (from_arena < 34), np.minimum(seats, 17), 0)
    surface = np.where(from_river < 10, 37, surface)
    surface = np.where((from_river < 14) & (np.abs(along % 144 - 96) < 4), 44, surface)
    wooded = np.argwhere((hill > 6) | ((from_river > 14) & (from_river < 18)))
    for row, column in wooded[random.permutation(len(wooded))[: len(wooded) // 70]]:
        radius = random.uniform(3, 5.5)
        near = np.s_[max(row - 6, 0) : row + 7, max(column - 6, 0) : column + 7]
        room = radius**2 - (x[near] - column) ** 2 - (y[near] - row) ** 2
        crown = ground[row, column] + radius + np.sqrt(np.maximum(room, 0))
        surface[near] = np.where(room > 0, np.maximum(surface[near], crown), surface[near])
    return surface.astype(np.float32)


def observe(
    truth: np.ndarray,
    random: np.random.Generator,
    *,
    outliers: float = 0.2,
    holes: float = 0.15,
    patches: bool = False,
    spread: float = 0,
) -> np.ndarray:
    """With 0.5 m of noise. Outliers lie anywhere in the scene's range of heights, each on its own,
    or within `spread` metres of the truth; with `patches`, whole blobs are off by 3 to 20 m, and
    holes come in blobs too."""
    shape = (truth.shape[0], truth.shape[1])

    def choose(share: float) -> np.ndarray:
        luck = smooth_noise(shape, 7, random) if patches else random.random(shape)
        return luck < np.quantile(luck, share)

    if patches:
        error = smooth_noise(shape, 14, random)
        wrong = truth + np.sign(error) * np.minimum(3 + 7 * np.abs(error), 20)
    elif spread:
        wrong = truth + random.uniform(-spread, spread, shape)
    else:
        wrong = random.uniform(np.nanmin(truth), np.nanmax(truth), shape)
    seen = np.where(choose(outliers), wrong, truth) + random.normal(0, 0.5, shape)
    return np.where(choose(holes) | np.isnan(truth), np.nan, seen).astype(np.float32)


def rmse(heights: np.ndarray, truth: np.ndarray) -> float:
    return float(np.sqrt(np.nanmean((heights - truth) ** 2)))


def median(observations: list[np.ndarray]) -> np.ndarray:
    """Of each cell's values; NaN where there are none."""
    ordered = np.sort(observations, axis=0)
    count = np.isfinite(ordered).sum(axis=0, keepdims=True)
    middle = [np.take_along_axis(ordered, at, 0)[0] for at in ((count - 1) // 2, count // 2)]
    return (middle[0] + middle[1]) / 2
