import math

import numpy as np


def simulate_battery_percent(time_s, rng):
    """Return the charge over five cloudy and two sunny days, with noise and modem load dips."""
    days = time_s / 86_400
    trend = np.interp(days, [0, 4.8, 5.3, 7], [70, 4, 4, 75]) + 2 * math.sin(2 * math.pi * days)
    return max(0, trend + rng.gauss(0, 1.5) - 15 * (time_s % 1800 == 0))
