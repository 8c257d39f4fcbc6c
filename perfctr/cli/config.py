"""perfctr config --cflags --libs"""

import argparse
import shlex

from perfctr import installed
from perfctr.cli.console import say, show
from perfctr.cli.parsing import Parser


def parser() -> Parser:
    made = Parser(
        prog="perfctr config",
        description="Print what a C, CUDA or Fortran build, or a shell, needs.",
    )
    made.add_argument("--cflags", action="store_true", help="compiler flags")
    made.add_argument("--libs", action="store_true", help="linker flags")
    made.add_argument("--cmake-dir", action="store_true", help="the value for perfctr_DIR")
    made.add_argument("--fortran", action="store_true", help="the Fortran module's source file")
    made.add_argument(
        "--completion",
        choices=("bash", "zsh", "fish"),
        help="the code that completes perfctr's words",
    )
    return made


def main(options: argparse.Namespace) -> int:
    if options.completion:
        from argcomplete.shell_integration import shellcode

        if options.completion == "zsh":
            show("(( $+functions[compdef] )) || { autoload -U compinit; compinit; }\n")
        show(shellcode(["perfctr"], shell=options.completion))
        return 0
    root = installed.plain_root()
    folder, include, cmake = (
        root / path.relative_to(installed.ROOT)
        for path in (installed.LIBRARY.parent, installed.INCLUDE, installed.CMAKE)
    )
    flags = []
    if options.fortran:
        flags.append(str(include / "perfctr.f90"))
    if options.cflags:
        flags += ["-DPERFCTR", f"-I{include}"]
    if options.libs:
        # nvcc does not know -Wl, but it shares -Xlinker with gcc, clang and gfortran.
        flags += [f"-L{folder}", "-lperfctr", "-Xlinker", "-rpath", "-Xlinker", str(folder)]
    if options.cmake_dir:
        flags.append(str(cmake))
    if not flags:
        parser().error(
            "say what to print: --cflags, --libs, --cmake-dir, --fortran or --completion"
        )
    if len(flags) > 1 and len(str(root).split()) > 1:
        flags = list(map(shlex.quote, flags))
        say("perfctr's path has a space, so the flags are quoted. Use them with make or eval.")
    show(" ".join(flags) + "\n")
    return 0
