"""The command ``mrftext study``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mrftext.cli.console import print_text
from mrftext.cli.options import WorkersOption
lazy from mrftext.experiments import load_study, run_study
lazy from mrftext.experiments.slides import Slides, run_slides


def run_study_command(
    name_or_path: Annotated[
        str, Argument(metavar="STUDY", help="A preset, such as quick, thesis or slides, or a TOML file.")
    ],
    output_directory: Annotated[Path, Option("--out", metavar="DIR", help="The directory for the results.")],
    replicates: Annotated[int | None, Option(min=1, metavar="N", help="By default the study's own.")] = None,
    seed: Annotated[int | None, Option(min=0, metavar="S", help="By default the study's own.")] = None,
    workers: WorkersOption = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
) -> None:
    """Compare the estimators on simulated fields, or repeat the experiments on the approximation."""
    if name_or_path == "slides":
        if replicates is not None or scheduler is not None:
            raise ValueError("the slides study takes neither --replicates nor --scheduler")
        run_slides(output_directory.expanduser(), Slides() if seed is None else Slides(seed), workers=workers)
        print_text(f"Results: {output_directory}")
        return

    results = run_study(
        load_study(name_or_path),
        output_directory.expanduser(),
        replicates=replicates,
        seed=seed,
        workers=workers,
        scheduler=scheduler,
    )
    print_text(f"Results: {output_directory}")
    if results.figures:
        print_text(f"Figures: {len(results.figures)} in {results.figures[0].parent}")
    print_text(f"Report:  {results.report}")
