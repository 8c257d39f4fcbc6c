"""What a counter's name says about how it behaves."""

from collections.abc import Iterable

Terms = list[list[str | float]]  # a sum of products, of counters and numbers

# Counts every instruction that patched kernels run. It is read beside any counter that patches,
# because those read 0, with no error, when the patching did not happen.
CANARY = "smsp__sass_inst_executed.sum"
PEAK_RATE = ".peak_sustained_elapsed.per_second"  # after a counter's name


def base_name(counter: str) -> str:
    """As CUPTI lists it, without a suffix such as .sum."""
    return counter.partition(".")[0]


def patches_kernels(counter: str) -> bool:
    return "_sass_" in counter and ".peak_sustained" not in counter


def is_peak(counter: str) -> bool:
    """Or a share of one."""
    return ".peak_" in counter or "_of_peak_" in counter


def counts_tensor_operations(counter: str) -> bool:
    return counter.startswith("sm__ops_path_") and counter.endswith(".sum")


def counts_only_kernels(counter: str) -> bool:
    return patches_kernels(counter) or counts_tensor_operations(counter)


def adds_up(counter: str) -> bool:
    """Whether the values of several windows are summed. Ratios, rates and peaks are averaged."""
    totals = (".sum", ".avg", ".min", ".max", ".peak_sustained_elapsed", ".peak_sustained_active")
    return counter.endswith(totals)


def unit_of(counter: str) -> str:
    if counter.endswith(".sum") and "_bytes" in counter:
        return "B"
    return "%" if ".pct" in counter else ""


def follows_the_clock(counter: str) -> bool:
    """Whether it depends on time alone, as elapsed cycles and peaks do, and not on the work."""
    idle_too = "cycles_elapsed" in counter or ".peak_" in counter
    return idle_too and "_active" not in counter.rpartition(".")[2] and ".pct" not in counter


def counts_dram_bytes(counter: str) -> bool:
    return counter.startswith("dram__bytes") and adds_up(counter)


def counts_in_sms(counter: str) -> bool:
    """The sampler's names have a prefix, such as TPC.TriageCompute."""
    return any(
        part.startswith(("sm__", "smsp__", "tpc__", "l1tex__")) for part in counter.split(".")
    )


def counts_link_traffic(counter: str) -> bool:
    """Others can cause that, while the program has nothing on the GPU."""
    return counter.startswith(("pcie__", "nvl"))


def parts_of(counters: Iterable[str], computed: dict[str, Terms]) -> list[str]:
    """What CUPTI must read for them."""
    terms = (term for name in counters for term in computed.get(name, [[name]]))
    return list(dict.fromkeys(part for term in terms for part in term if isinstance(part, str)))
