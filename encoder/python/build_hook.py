"""Has pip run `make python`, and pack what that makes. The Makefile's variables may be set in the environment."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Make(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # pip is not expected to install system packages, so this only names those that are missing.
        subprocess.run(["scripts/setup.sh"], cwd=self.root, env={"GLMVIS_SETUP": "no", **os.environ}, check=True)
        jobs = f"-j{len(os.sched_getaffinity(0))}"
        subprocess.run(["make", "-s", jobs, "python", f"PYTHON={sys.executable}"], cwd=self.root, check=True)

        package = Path(self.root, os.environ.get("BUILD", "build"), "python", "glmvis")
        build_data["force_include"][str(package)] = "glmvis"
        build_data["pure_python"] = False
        build_data["tag"] = f"cp310-abi3-{sysconfig.get_platform().replace('-', '_')}"
