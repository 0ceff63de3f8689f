"""What the baseline's compilers cached. Each stage gets a copy, and only the baseline's own warm-up writes."""

import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from trialforge.evaluators.data.stage_output import Refused, freeze, list_output
from trialforge.evaluators.stages import copy_code
from trialforge.files import remove_tree
from trialforge.sandbox.protocol import Job

_FOLDER = ".trial-cache"
_COMPILERS = {
    "TORCHINDUCTOR_CACHE_DIR": "inductor",
    "TORCH_EXTENSIONS_DIR": "torch-extensions",
    "TRITON_CACHE_DIR": "triton",
    "CUDA_CACHE_PATH": "cuda",
    "JAX_COMPILATION_CACHE_DIR": "jax",
}


class CompileCache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def lend(self, stage: str, job: Job) -> Job:
        """Put a copy into the job's own folder, and point the compilers at it."""
        copy, warmed = job.workdir / _FOLDER, self._of(stage)
        if copy.is_dir() and not copy.is_symlink():
            remove_tree(copy)
        copy.unlink(missing_ok=True)
        if warmed.is_dir():
            copy_code(warmed, copy)
        else:
            copy.mkdir()
        places = " ".join(f'{name}="$TRIAL_CACHE/{folder}"' for name, folder in _COMPILERS.items())
        return replace(job, command=f'export TRIAL_CACHE="$PWD/{_FOLDER}"; export {places}\n{job.command}')

    def take_back(self, stage: str, job: Job) -> None:
        """Keep what the job left in its copy, if that is regular files alone."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with suppress(Refused):
            freeze(list_output(job.workdir / _FOLDER), self._of(stage))

    def _of(self, stage: str) -> Path:
        # `predict` sees held-out inputs, so nothing of its cache may reach training.
        return self.folder / ("predict" if stage == "predict" else "run")


def empty_cache(root: Path) -> CompileCache:
    """A place to warm one. Those of earlier baselines, and any that a crash left half warm, are removed."""
    remove_tree(root)
    root.mkdir(parents=True, exist_ok=True)
    return CompileCache(Path(tempfile.mkdtemp(prefix="warming-", dir=root)))
