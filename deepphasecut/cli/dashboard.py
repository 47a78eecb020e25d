"""`deepphasecut dashboard`: save a W&B workspace of the runs' charts. It replaces no other."""

import argparse
from collections.abc import Sequence
from importlib.util import find_spec

from deepphasecut.cli.account import require_login
from deepphasecut.cli.train import parse
from deepphasecut.runtime.errors import InputError


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        "deepphasecut dashboard",
        description=__doc__,
        epilog="--wandb.project and --validation.baselines are as for `deepphasecut train`.",
        allow_abbrev=False,
    )
    parser.add_argument("--entity", help="the user or team that has the project (default: yours)")
    parser.add_argument("--dry", action="store_true", help="list the sections, and save nothing")
    options, training = parser.parse_known_args(arguments)
    config = parse(training)
    if not find_spec("wandb_workspaces"):
        raise InputError("The dashboard needs one more package: pip install wandb-workspaces")
    if not options.dry:
        require_login()

    import wandb
    from wandb.sdk.lib.service.service_connection import WandbApiFailedError

    from deepphasecut.report.dashboard import workspace

    if options.dry:
        for section in workspace("", config).sections:
            print(f"{section.name}: {len(section.panels)} panel(s)")
        return 0
    try:
        api = wandb.Api()
        entity = str(options.entity or api.settings["entity"] or api.default_entity)
        api.create_project(config.wandb.project, entity)  # A project that exists stays as it is.
        print(workspace(entity, config).save().url)
    except (wandb.Error, WandbApiFailedError) as error:
        raise InputError(f"W&B did not save the dashboard: {error}") from error
    return 0
