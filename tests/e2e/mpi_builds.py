"""Compiles and launches programs with each MPI."""

import dataclasses
import os
import subprocess
from pathlib import Path


@dataclasses.dataclass(frozen=True)
class Mpi:
    name: str
    prefix: str  # empty if it could not be installed
    standard_abi: bool = False

    @property
    def id(self):
        return f"{self.name}-abi" if self.standard_abi else self.name

    @property
    def family(self):
        return self.name.split("-")[0]

    @property
    def release(self):
        return self.name.split("-")[1]

    def tool(self, name):
        suffix = f".{self.family}" if self.name.endswith("-debian") else ""
        return Path(self.prefix, "bin", name + suffix)

    def compile(self, output, *arguments, wrapper="mpicc"):
        """conda-forge's wrappers would otherwise ask for its own compilers."""
        compilers = {"CC": "gcc", "CXX": "g++", "FC": "gfortran"}
        environment = {
            f"{self.family.replace('openmpi', 'ompi').upper()}_{name}": program
            for name, program in compilers.items()
        }
        tool = self.tool(wrapper + "_abi" * self.standard_abi)
        command = [tool, "-O2", "-o", output, *arguments, f"-Wl,-rpath,{self.prefix}/lib"]
        subprocess.run(command, check=True, env=os.environ | environment, cwd=output.parent)
        return output

    def launcher(self, ranks, pml="ob1"):
        """The command's start. Ranks talk through shared memory, and yield when they wait."""
        if self.family == "mpich":
            return [self.tool("mpiexec"), "-launcher", "fork", "-n", ranks]
        memory = "vader" if self.release.startswith("4") else "sm"
        options = f"--allow-run-as-root --oversubscribe --bind-to none --mca pml {pml}"
        options += f" --mca btl self,{memory} --mca mpi_yield_when_idle 1"
        return [self.tool("mpiexec"), *options.split(), "-n", ranks]


DEBIAN_OPEN_MPI = Mpi("openmpi-4.1.4-debian", "/usr")
DEBIAN_MPICH = Mpi("mpich-4.0.2-debian", "/usr")


def builds(config):
    given = [Mpi(*option.split("=", 1)) for option in config.getoption("mpi")]
    with_abi = [build for build in given if build.name == "mpich-5.0.2-wheel"]
    return given + [dataclasses.replace(build, standard_abi=True) for build in with_abi]
