"""The table of instructions names each as NVIDIA's disassembler does."""

import re
import struct
import subprocess

from fakes.build import nvidia_wheel

from perfctr.analysis.kernels.code import Code
from perfctr.groups.sampler import chip_table

ALWAYS, NO_BARRIER = 7 << 12, 0xFC0 << 40
REGISTERS, DESCRIPTORS = (1 << 9, 0), (4 << 9, 1 << 27)  # the bits that say what the operands are


def encoded(instruction):
    low, high = [*(value for _, value in instruction.bits), 0, 0][:2]
    operands = DESCRIPTORS if "GMMA" in instruction.name else REGISTERS
    low |= instruction.opcode | ALWAYS | operands[0]
    return struct.pack("<2Q", low, high | NO_BARRIER | operands[1])


def test_hopper_s_instructions(tmp_path):
    table = chip_table("GH100")
    (tmp_path / "code").write_bytes(raw := b"".join(map(encoded, table.instructions)))
    command = [nvidia_wheel() / "bin/nvdisasm", "--binary", "SM90a", tmp_path / "code"]
    names = re.findall(r"/\*[0-9a-f]{4}\*/\s+(\S+)", subprocess.check_output(command, text=True))
    for instruction, theirs in zip(table.instructions, names, strict=True):
        assert set(instruction.name.split()[0].split(".")) <= set(theirs.split(".")), theirs
    assert Code(raw, table).kinds.tolist() == list(range(len(names)))
