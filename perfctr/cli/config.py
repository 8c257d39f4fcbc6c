"""perfctr config --cflags --libs"""

from perfctr import installed
from perfctr.cli.console import show
from perfctr.cli.parsing import Parser


def main(arguments: list[str]) -> int:
    parser = Parser(
        prog="perfctr config", description="Print what a C, CUDA or Fortran build needs."
    )
    parser.add_argument("--cflags", action="store_true", help="compiler flags")
    parser.add_argument("--libs", action="store_true", help="linker flags")
    parser.add_argument("--cmake-dir", action="store_true", help="the value for perfctr_DIR")
    parser.add_argument("--fortran", action="store_true", help="the Fortran module's source file")
    options = parser.parse_args(arguments)
    folder = installed.LIBRARY.parent
    flags = []
    if options.fortran:
        flags.append(str(installed.INCLUDE / "perfctr.f90"))
    if options.cflags:
        flags += ["-DPERFCTR", f"-I{installed.INCLUDE}"]
    if options.libs:
        # nvcc does not know -Wl, but it shares -Xlinker with gcc, clang and gfortran.
        flags += [f"-L{folder}", "-lperfctr", "-Xlinker", "-rpath", "-Xlinker", str(folder)]
    if options.cmake_dir:
        flags.append(str(installed.CMAKE))
    if not flags:
        parser.error("say what to print: --cflags, --libs, --cmake-dir or --fortran")
    show(" ".join(flags) + "\n")
    return 0
