"""`deepphasecut submit`: the same run as a SLURM job."""

import argparse
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from string import Template

from deepphasecut.cli.train import parse
from deepphasecut.config import RECIPES
from deepphasecut.runtime.errors import InputError
from deepphasecut.runtime.files import replacing
from deepphasecut.training.folder import check_ownership, run_folder

# sbatch reads its directives by rules of its own, so they take only what needs no quoting.
_NAME, _COUNT = r"[\w.,+@:-]+", r"[1-9]\d{0,5}"
_OPTIONS = {
    "partition": (_NAME, None, "the cluster's default"),
    "account": (_NAME, None, "your default"),
    "nodes": (_COUNT, "1", "1"),
    "gpus": (f"0|{_COUNT}", None, "DEVICES or 1, on each node; 0 runs DEVICES processes on CPUs"),
    "cpus": (_COUNT, "4", "4, for each process"),
    "time": (r"(\d+-)?\d+(:\d+){0,2}", "4:00:00", "4:00:00, after which the job is requeued"),
    "mem": (r"\d+[KMGT]?", None, "the cluster's; of each node, such as 64G"),
    "qos": (_NAME, None, "your default"),
    "constraint": (r"[\w.,+:&|*()\[\]-]+", None, "any node"),
    "gpu-type": (r"[\w.+-]+", None, "any"),
}
_OTHER = r"--[a-z][a-z-]*(=[^\s\"'\\#]+)?"


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        "deepphasecut submit", epilog="Other options are those of `deepphasecut train`.", allow_abbrev=False
    )
    for name, (_, default, meaning) in _OPTIONS.items():
        parser.add_argument(f"--{name}", default=default, help=f"default: {meaning}")
    parser.add_argument("--sbatch", default="", help="other options, as in --sbatch='--exclusive --nice=5'")
    parser.add_argument("--dry", action="store_true", help="print the script, and submit nothing")
    options, training = parser.parse_known_args(arguments)
    resources = {
        name: value for name in _OPTIONS if (value := getattr(options, name.replace("-", "_"))) is not None
    }
    for name, value in resources.items():
        if not re.fullmatch(_OPTIONS[name][0], value):
            raise InputError(f"{value!r} is not a valid {name} for SLURM.")
    for other in (others := options.sbatch.split()):
        if not re.fullmatch(_OTHER, other):
            raise InputError(f"{other!r} is not a valid option for SLURM here. Write it as --name=value.")

    config = parse(training, resuming=True)
    gpus = int(resources.pop("gpus", config.devices or 1))
    if gpus and config.devices not in (None, gpus):
        raise InputError(
            f"GPUS is {gpus} and DEVICES is {config.devices}. Both count a node's GPUs, so give one."
        )
    resources |= {"ntasks-per-node": gpus or config.devices or 1, "cpus-per-task": resources.pop("cpus")}
    if (kind := resources.pop("gpu-type", None)) and not gpus:
        raise InputError(f"GPU_TYPE is {kind}, but GPUS is 0.")
    resources |= {"gres": f"gpu:{kind}:{gpus}" if kind else f"gpu:{gpus}"} if gpus else {}
    directives = [*(f"--{name}={value}" for name, value in resources.items()), *others]
    script = Template((RECIPES / "job.sbatch").read_text()).substitute(
        resources="\n".join(f"#SBATCH {directive}" for directive in directives),
        folder=shlex.quote(str(Path.cwd())),
        command=shlex.join([sys.executable, "-m", "deepphasecut", "train", *training]),
    )
    if options.dry:
        print(script, end="")
        return 0

    if not shutil.which("sbatch"):
        raise InputError(
            "There is no sbatch here. Submit from a SLURM login node, or see the script with DRY=1."
        )
    from deepphasecut.datamodules import DATA_MODULES

    if not config.simulated:
        DATA_MODULES[config.data](config)  # Missing data is refused now, and not after hours in the queue.
    folder = run_folder(config).absolute()
    check_ownership(folder, config)
    path = folder.with_name(f"{folder.name}.sbatch")
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        partial.write_text(script)
    print(f"Wrote {path}.", flush=True)
    return subprocess.run(["sbatch", path], check=False).returncode
