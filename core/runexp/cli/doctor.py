"""`runexp doctor`."""

import typer

from runexp.cli.run import Processes


def doctor(nproc: Processes = None) -> None:
    """Report versions, devices and plugins, and try a small distributed training step."""
    from runexp.pipeline.diagnosis import diagnose

    healthy = True
    for sound, finding in diagnose(nproc):
        print(f"{'ok    ' if sound else 'FAILED'}  {finding}", flush=True)
        healthy &= sound
    raise typer.Exit(0 if healthy else 1)
