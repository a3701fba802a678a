"""From a container to the command line, variables and directory of its process."""

import os
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from oarlock.model.job import Json
from .environment import declared_env, expand_all
from .volumes import PathMap, Volumes, normal


@dataclass(frozen=True)
class Launch:
    """Only `prepare` writes to disk. Every member may raise Unresolved."""

    container: Json
    volumes: Volumes

    @cached_property
    def declared(self) -> Mapping[str, str]:
        """The manifest's variables. As on a cluster, `$(VAR)` expands only these."""
        return declared_env(self.container, self.volumes.pod, self.volumes.sources)

    @cached_property
    def paths(self) -> PathMap:
        mounts = self.volumes.mounts(self.container)
        places = {mount["mountPath"]: self.volumes.place(mount, self.declared) for mount in mounts}
        return PathMap({**places, **self.volumes.path_map})

    @cached_property
    def command_line(self) -> list[str]:
        """`command` and `args` with `$(VAR)` expanded, before paths are mapped to this machine."""
        written = (*self.container.get("command", ()), *self.container.get("args", ()))
        return list(expand_all(written, self.declared))

    @cached_property
    def argv(self) -> list[str]:
        return [self.paths.rewrite(argument) for argument in self.command_line]

    @cached_property
    def cwd(self) -> Path:
        written = self.container.get("workingDir", "")
        inside = normal(written) if written.startswith("/") else written
        return Path(self.paths.rewrite(inside)).absolute()

    @cached_property
    def env(self) -> Mapping[str, str]:
        pod = self.volumes.pod
        env = {
            # Python buffers output to a pipe, which would delay the logs.
            "PYTHONUNBUFFERED": "1",
            **os.environ,
            "HOSTNAME": pod["spec"].get("hostname") or pod["metadata"]["name"],
            "PWD": str(self.cwd),
            **{name: self.paths.rewrite(value) for name, value in self.declared.items()},
        }
        # Oarlock may have been called by its path, from an environment that is not activated.
        search = [*os.get_exec_path(env), str(Path(sys.executable).parent)]
        return env | {"PATH": os.pathsep.join(dict.fromkeys(search))}

    def program(self) -> str | None:
        """The file to execute, if there is one."""
        name = self.argv[0]
        if "/" in name:
            return shutil.which(self.cwd / name)
        search = (str(self.cwd / folder) for folder in os.get_exec_path(self.env))
        return shutil.which(name, path=os.pathsep.join(search))

    def prepare(self) -> None:
        self.volumes.prepare(self.container, self.declared)
        # A container runtime makes a missing workingDir. We do so only inside the run.
        if self.cwd.resolve().is_relative_to(self.volumes.root.resolve()):
            self.cwd.mkdir(parents=True, exist_ok=True)
