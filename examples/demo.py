"""Fit a real map three ways, then compare the three estimators on simulated fields.

The results go into ``demo-output`` under the current directory.
"""

import io
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import mrftext as mrf
from mrftext.experiments import load_study, run_study
from mrftext.files import write_atomically

OUTPUT_DIRECTORY = Path("demo-output")


def fit_hopkins() -> Path:
    """Print three fits of the Hopkins map, and return the path of a figure with a draw from each."""
    x = mrf.datasets.hopkins()
    model = mrf.ExtendedIsing(x.shape)
    fits = {
        "MPLE": mrf.mple(model, x, rng=1),
        "MGPLE, 2x2": mrf.mgple(model, x, block=2, rng=1),
        "MGPLE, 3x3": mrf.mgple(model, x, block=3, rng=1),
    }
    table = {
        label: {name: f"{fit.params[name]:.4f} ({fit.stderr[name]:.2f})" for name in model.names}
        for label, fit in fits.items()
    }
    print("Herb remains in Hopkins's 40x40 quadrats, under the extended Ising model")
    print("Estimates, with standard errors in brackets:\n")
    print(pd.DataFrame(table).T.to_string(col_space=16))

    figure = Figure(figsize=(10, 2.9), layout="constrained")
    map_axes, *draw_axes = figure.subplots(1, 4)
    mrf.plot.field(x, ax=map_axes).set_title("The Hopkins map")
    for seed, (ax, (label, fit)) in enumerate(zip(draw_axes, fits.items())):
        mrf.plot.field(mrf.sample(fit.model, rng=seed), ax=ax).set_title(f"A draw: {label}")
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=150)
    write_atomically(OUTPUT_DIRECTORY / "hopkins.png", buffer.getvalue())
    return OUTPUT_DIRECTORY / "hopkins.png"


def main() -> None:
    """Run both parts, and print the paths of the figures."""
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    figure_path = fit_hopkins()
    print("\nComparing the estimators on simulated Ising fields...", flush=True)
    results = run_study(load_study("quick"), OUTPUT_DIRECTORY / "quick")
    print("\nThe figures:", *(f"  {path}" for path in [figure_path, *results.figures]), sep="\n")
    print(f"\nOpen {results.report} in a browser to see the whole study.")


if __name__ == "__main__":
    main()
