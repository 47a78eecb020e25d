"""The W&B account that `dashboard` and `sync` need."""

from deepphasecut.runtime.errors import InputError


def require_login() -> None:
    import wandb

    try:
        logged_in = wandb.login(prompt=False, verify=True)
    except wandb.Error as error:
        raise InputError(f"W&B can't be used: {error}") from error
    if not logged_in:
        raise InputError("You are not logged in to W&B. Run `wandb login` (in a clone, .venv/bin/wandb).")
