"""The `deepphasecut` command: one subcommand to a file."""
