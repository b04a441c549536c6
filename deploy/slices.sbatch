#!/bin/bash
# sbatch deploy/slices.sbatch, and once all have ended: orec-sim report slices/* --out whole
#SBATCH --array=0-9 --cpus-per-task=8 --mem=12G

each=${ORDERINGS_PER_SLICE:-100}
first=$((SLURM_ARRAY_TASK_ID * each))
# With exec, SLURM's signal reaches the study, and a job that is queued again goes on where it was.
exec orec-sim run demo --orderings "$first:$((first + each))" --out "slices/$SLURM_ARRAY_TASK_ID" "$@"
