"""From frames to a test: signals of twelve subjects, cut by events and compared.

    python examples/compare_conditions.py

The signals are simulated, with AU12 higher during "reward". With real data, take each from
`mien.signals.select(mien.read(file), "action_units")`, and the events from `mien.read_events`.
"""

import numpy as np
import pandas as pd
import xarray as xr

import mien

EVENTS = pd.DataFrame(
    {
        "behavior": ["wait", "reward", "wait", "reward"],
        "start": [0.0, 10.0, 20.0, 30.0],
        "end": [9.9, 19.9, 29.9, 39.9],
    }
)


def simulated_subject(seed):
    random, time = np.random.default_rng(seed), np.arange(1000) / 25
    values = random.uniform(0.2, 0.4, 2) + random.normal(0, 0.05, (len(time), 2))
    values[:, 1] += random.normal(0.1, 0.03) * (time // 10 % 2)
    return xr.DataArray(values, {"time": time, "unit": ["AU04", "AU12"]}, ("time", "unit"))


def main():
    signals = {
        f"s{number}": mien.signals.baseline(simulated_subject(number)) for number in range(12)
    }
    table = pd.concat(
        mien.signals.summarise(signal, "mean", events=EVENTS).assign(subject=name)
        for name, signal in signals.items()
    )
    measures = ["mean_AU04", "mean_AU12"]
    test = mien.stats.ttest(table, measures, by="behavior")
    print(test.round(3).to_string(index=False))
    print(mien.stats.predict(table, "behavior", measures, permutations=49).summary.round(2))
    smiles = {name: signal.sel(unit="AU12") for name, signal in signals.items()}
    print(mien.stats.isc(smiles).summary.round(3).to_string(index=False))
    return test


if __name__ == "__main__":
    main()
