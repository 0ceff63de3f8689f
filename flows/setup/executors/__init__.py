"""Where a run's evaluations take place: on this machine, on Ray, on Slurm, or wherever a plug-in sends them."""
