#!/bin/bash
#SBATCH --job-name=deepphasecut
$resources
#SBATCH --requeue
#SBATCH --signal=USR1@120
#SBATCH --open-mode=append

# Two minutes before the time is up the run saves, and puts this job back in the queue.
cd -- $folder || exit
export OMP_NUM_THREADS="$$SLURM_CPUS_PER_TASK"
exec srun --kill-on-bad-exit --cpus-per-task="$$SLURM_CPUS_PER_TASK" $command
