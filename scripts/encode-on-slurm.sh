#!/usr/bin/env bash
# A Slurm job array with one shard of `glmvis encode` in each task:
#     sbatch --array=0-31 scripts/encode-on-slurm.sh photos/ -o out/
# A task that is requeued or runs out of time keeps its results. To finish, submit the same array again.
#SBATCH --job-name=glmvis
#SBATCH --array=0-7
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=8
#SBATCH --mem=8G
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

if ((SLURM_ARRAY_TASK_MAX - SLURM_ARRAY_TASK_MIN + 1 != SLURM_ARRAY_TASK_COUNT)); then
    echo "the array must be one range without gaps, such as --array=0-31" >&2
    exit 2
fi
export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK
exec "${GLMVIS:-glmvis}" encode --device cuda \
    --shard "$((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN))/$SLURM_ARRAY_TASK_COUNT" "$@"
