"""A Gaussian process over all settings at once, which learns how much each of them matters."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize
from scipy.special import ndtr

Array = NDArray[np.float64]
_LENGTH_DOUBT = 0.8
"""The deviation of the prior on each log length scale."""
_NOISE, _NOISE_DOUBT = math.log(0.03), 1.5
_STEPS = 6
_LEARNS_FROM = 5


class GaussianProcess:
    """Matérn 5/2 with a length scale for each column of `points`. `heights` have about unit variance.

    `lengths` is the first guess at the scales, and `doubts` each height's own variance beside the noise.
    """

    def __init__(self, points: Array, heights: Array, doubts: Array, lengths: Array) -> None:
        self._points, self._heights, self._doubts = points, heights, doubts
        self._squares = (points[:, None, :] - points[None, :, :]) ** 2
        self._prior = np.array([*np.log(lengths), 0, _NOISE])
        self._spread = np.array([*[_LENGTH_DOUBT] * len(lengths), 0.7, _NOISE_DOUBT])
        found = np.zeros_like(self._prior)
        if len(heights) >= _LEARNS_FROM:
            bounds = [(-4, 4)] * len(found)
            options = {"maxfun": _STEPS, "maxiter": _STEPS}
            found = minimize(self._loss, found, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x  # type: ignore[call-overload]
        self._loss(found)

    def predict(self, points: Array) -> tuple[Array, Array]:
        """The mean and the standard deviation at each point."""
        new, known = points / self._lengths, self._points / self._lengths
        squares = (new**2).sum(axis=1)[:, None] + (known**2).sum(axis=1) - 2 * new @ known.T
        links = self._scale * _matern(np.sqrt(5 * np.maximum(squares, 0)))
        variance = self._scale - ((links @ self._precision) * links).sum(axis=1)
        return self._mean + links @ self._weights, np.sqrt(np.maximum(variance, 1e-9))

    def improvement(self, points: Array, best: float) -> Array:
        """The expected improvement on `best`."""
        mean, deviation = self.predict(points)
        z = (mean - best) / deviation
        expected: Array = deviation * (z * ndtr(z) + np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi))
        return np.maximum(expected, 1e-300)

    def _loss(self, offsets: Array) -> tuple[float, Array]:
        """Takes on these hyperparameters, and gives their negative log posterior with its gradient."""
        values = np.exp(self._prior + self._spread * offsets)
        self._lengths, self._scale, noise = values[:-2], values[-2], values[-1]
        distance = np.sqrt(5 * self._squares @ self._lengths**-2)
        signal = self._scale * _matern(distance)
        factor = cho_factor(signal + np.diag(noise + self._doubts + 1e-6), check_finite=False)
        self._precision = cho_solve(factor, np.eye(len(signal)), check_finite=False)
        self._mean = self._precision.sum(axis=0) @ self._heights / self._precision.sum()
        self._weights = self._precision @ (self._heights - self._mean)
        slack = (self._precision - np.outer(self._weights, self._weights)) / 2
        by_square = slack * self._scale * 5 / 3 * (1 + distance) * np.exp(-distance)
        by_length = np.tensordot(by_square, self._squares, 2) / self._lengths**2
        gradient = np.array([*by_length, (slack * signal).sum(), np.trace(slack) * noise])
        misfit = (self._heights - self._mean) @ self._weights / 2 + np.log(np.diag(factor[0])).sum()
        return float(misfit + offsets @ offsets / 2), gradient * self._spread + offsets


def _matern(distance: Array) -> Array:
    return (1 + distance + distance**2 / 3) * np.exp(-distance)
