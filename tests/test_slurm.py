"""The job script, and a real job on a private SLURM that listens on loopback."""

import getpass
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from test_runs import assert_same_run

from deepphasecut.cli.main import main

AWKWARD = """my "run's" $HOME `x` %j"""
CONFIGURATION = """
ClusterName=private
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={home}/munge.socket,cred_expire=10
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1
ReturnToService=2
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=here Nodes=localhost Default=YES State=UP
"""


def test_the_script_asks_for_the_resources_and_keeps_paths_as_text(capsys):
    options = ["--partition=gpu", "--account=lab", "--nodes=2", "--gpus=4", "--time=1-0"]
    assert main(["submit", "--dry", *options, f"--run={AWKWARD}"]) == 0
    lines = capsys.readouterr().out.splitlines()
    for wanted in ("partition=gpu", "account=lab", "nodes=2", "gres=gpu:4", "ntasks-per-node=4", "time=1-0"):
        assert f"#SBATCH --{wanted}" in lines
    assert shlex.split(lines[-1])[-2:] == ["train", f"--run={AWKWARD}"]


@pytest.mark.parametrize(
    "option", ["--partition=a\n#SBATCH --x", "--time=soon", "--nodes=0", "--modle=paper"]
)
def test_bad_requests_are_refused_before_the_queue(option, capsys):
    assert main(["submit", "--dry", option]) == 2
    assert not capsys.readouterr().out


def until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def say(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


@pytest.fixture
def slurm(monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:/usr/sbin")
    missing = [name for name in ("munged", "slurmctld", "slurmd", "sbatch") if not shutil.which(name)]
    assert not missing, "Install Debian's munge, slurmctld, slurmd and slurm-client."
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        with (
            socket.create_server(("127.0.0.1", 0)) as first,
            socket.create_server(("127.0.0.1", 0)) as second,
        ):
            ports = first.getsockname()[1], second.getsockname()[1]
        (home / "slurm.conf").write_text(CONFIGURATION.format(home=home, ports=ports, user=getpass.getuser()))
        (home / "key").write_bytes(os.urandom(128))
        (home / "key").chmod(0o600)
        for name in ("state", "spool"):
            (home / name).mkdir()
        monkeypatch.setenv("SLURM_CONF", str(home / "slurm.conf"))

        def serve(*command):
            daemon = stack.enter_context(subprocess.Popen(command))
            stack.callback(daemon.terminate)

        files = {"socket": "munge.socket", "key-file": "key", "pid-file": "munge.pid", "seed-file": "seed"}
        serve(
            "munged", "--foreground", "--force", *(f"--{name}={home / file}" for name, file in files.items())
        )
        until((home / "munge.socket").exists, 20)
        serve("slurmctld", "-D")
        serve("slurmd", "-D", "-N", "localhost")
        until(lambda: say("sinfo", "--noheader", "--format=%t") == "idle", 40)
        yield
        say("scancel", "--partition=here")
        until(lambda: not say("squeue", "--noheader"), 60)


@pytest.mark.slurm
def test_a_two_task_job_is_signalled_requeued_and_finished(slurm, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in (("GLOO_SOCKET_IFNAME", "lo"), ("CUDA_VISIBLE_DEVICES", ""), ("OMP_NUM_THREADS", "1")):
        monkeypatch.setenv(name, value)
    run, options = tmp_path / AWKWARD, ["--devices=2", "--steps=60", "--validation.every_batches=10"]
    assert main(["submit", "--gpus=0", "--cpus=1", "--time=20", *tiny(run, *options)[1:]]) == 0
    until(lambda: (run / "model.safetensors").exists() or not say("squeue", "--noheader"))
    say("scancel", "--signal=USR1", "1")
    subprocess.run([sys.executable, "-m", "deepphasecut", *tiny(tmp_path / "whole", *options)], check=True)
    until(lambda: not say("squeue", "--noheader"))

    log, job = (tmp_path / "slurm-1.out").read_text(), say("scontrol", "show", "job", "1")
    assert "JobState=COMPLETED" in job and "Restarts=1" in job, log
    assert log.index("Stopped and saved") < log.index("Requeuing job 1") < log.index("Resuming")
    assert_same_run(run, tmp_path / "whole")


def test_memory_a_kind_of_gpu_and_other_options_become_directives(capsys):
    options = ["--mem=64G", "--qos=long", "--constraint=a100|h100", "--gpu-type=h100", "--gpus=2"]
    assert main(["submit", "--dry", *options, "--sbatch=--exclusive --mail-user=a@b.org"]) == 0
    found = {line.removeprefix("#SBATCH ") for line in capsys.readouterr().out.splitlines()}
    assert found >= {*options[:3], "--gres=gpu:h100:2", "--exclusive", "--mail-user=a@b.org"}
    for bad in ("--sbatch=--nice=1\ntouch x", "--sbatch=-p gpu", "--constraint=a\nb", "--mem=1 G"):
        assert main(["submit", "--dry", bad]) == 2
