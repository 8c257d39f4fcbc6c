"""Files as people save them, limits, and words that are mistyped."""

import json
import os
import subprocess

import pytest
from support import PERFCTR, TESTS

import perfctr
from perfctr.groups.library import find_groups, read_group, unknown_joint_names
from perfctr.insight.roofline.profile import read_profile
from perfctr.model.errors import UsageError

PROFILE = "name: Mine\nsource: measured\ndram_bandwidth: 2.5e12\nlaunch_time: 1e-6\n"
AS_JSON = json.dumps(
    {"name": "Mine", "source": "measured", "dram_bandwidth": 2.5e12, "launch_time": 1e-6},
    indent="\t",
)
GROUP = "events:\n  reads: dram__bytes_read.sum\nmetrics:\n  rate: reads / gpu_time\n"


@pytest.mark.parametrize(
    "data",
    [
        PROFILE.replace("\n", "\r\n").encode("utf-8-sig"),
        PROFILE.encode("utf-16"),
        PROFILE.replace("dram_bandwidth", "DRAM_Bandwidth")
        .replace("measured", "Measured")
        .encode(),
        PROFILE.replace("2.5e12", "2.5 * 10^12").replace("1e-6", "10^-6").encode(),
        PROFILE.replace("2.5e12", "2_500_000_000_000").replace(": 1e", ":\t1E").encode(),
        AS_JSON.encode(),
        AS_JSON.replace("\n", "\r\n").encode("utf-16"),
    ],
)
def test_a_profile_as_editors_save_it(tmp_path, data):
    (tmp_path / "gpu.yml").write_bytes(data)
    profile = read_profile(tmp_path / "gpu.yml")
    assert (profile.name, profile.source) == ("Mine", "measured")
    assert profile.figures == {"dram_bandwidth": 2.5e12, "launch_time": 1e-6}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("dram_bandwidth", "dram_bandwith", "line 3: .*Did you mean dram_bandwidth"),
        ("2.5e12", "2500", "line 3: .*Give it in B/s"),
        ("2.5e12", "2,5e12", "line 3: .*cannot be"),
        ("2.5e12", "2.5 TB/s", "line 3: .*such as 3.35e12"),
        ("2.5e12", ".nan", "line 3: .*cannot be"),
        ("1e-6", "2", "line 4: .*Give it in s"),
        ("launch_time", "Dram_bandwidth", "line 4: .*appears twice"),
        ("dram_bandwidth: 2.5e12\n", "", "needs at least"),
        ("measured", "guessed", "line 2: .*measured or datasheet"),
        ("name: Mine", "format: 2\nnew: 1", "line 1: .*Upgrade"),
        ("Mine", "Mi\x01ne", "line 1: .*control character"),
        (PROFILE, "", "is empty"),
    ],
)
def test_a_bad_profile_is_refused_with_the_line_and_the_fix(tmp_path, old, new, message):
    (tmp_path / "gpu.yaml").write_text(PROFILE.replace(old, new))
    with pytest.raises(UsageError, match=message):
        read_profile(tmp_path / "gpu.yaml")


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


@pytest.mark.parametrize("reader", [read_group, read_profile])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#" * 2**20 + "\n", "the limit is 1 MiB"),
        ("[" * 500_000, "nests deeper than 20"),
        ("- " * 100_000, "nests deeper than 20"),
        (BOMB, "aliases written out"),
        ("a: &a " + "x" * 500_000 + "\nb: [" + "*a," * 100 + "]", "aliases written out"),
        ("name: &a [*a]\ndram_bandwidth: 1e12", "inside what it stands for"),
    ],
    ids=["size", "brackets", "blocks", "aliases", "long aliases", "cycle"],
)
def test_past_a_limit_comes_a_refusal(tmp_path, reader, text, message):
    (tmp_path / "big.yaml").write_text(text)
    with pytest.raises(UsageError, match=message):
        reader(tmp_path / "big.yaml")


@pytest.mark.parametrize(
    ("addition", "message"),
    [
        ("  long: " + "reads + " * 300 + "1\n", "line 5: .*longer than 2000"),
        ("  deep: " + "-" * 300 + "1\n", "line 5: .*deeper than 200"),
        ("variants:\n" + "- chips: X\n" * 101, "line 6: .*over 100 variants"),
        ("  odd: (" + "1+" * 400 + "1) % 2\n", "line 5: .*not allowed"),
        ("joint_metrics:\n  rate: energy\n", "line 6: .*in metrics too"),
        ("headline: rat\n", "line 5: .*Did you mean rate"),
    ],
    ids=["long", "deep", "variants", "long and wrong", "joint", "headline"],
)
def test_a_group_s_own_limits(tmp_path, addition, message):
    (tmp_path / "g.yaml").write_text(GROUP + addition)
    with pytest.raises(UsageError, match=message):
        read_group(tmp_path / "g.yaml")


def test_chips_without_brackets_and_a_variant_that_is_not_unsupported(tmp_path):
    variant = "variants:\n- chips: GH100, AD*\n  unsupported: false\n  metrics: {rate: reads}\n"
    (tmp_path / "g.yaml").write_text(GROUP + variant)
    group = read_group(tmp_path / "g.yaml").for_chip("AD102")
    assert (group.metrics["rate"].formula.text, group.unsupported) == ("reads", None)


@pytest.mark.soak
def test_thousands_of_regions_open_at_once_get_their_own_sums(fake):
    code = """
        gpu.use()
        for n in range(1500): marker.start(n)
        for n in range(1500):
            if n % 500 == 0: gpu.launch(read=10.0**(n // 100))
            marker.stop(n)
    """
    result = fake.python("-g MEM --replay", code).result
    found = [result[name]["dram_read_bytes"].value for name in ("499", "500", "1499")]
    assert found == [1, 100_001, 10**10 + 100_001]


def test_aliases_below_the_limit_work(tmp_path):
    (tmp_path / "g.yaml").write_text(GROUP + "  a: &same {formula: reads, unit: B}\n  b: *same\n")
    assert read_group(tmp_path / "g.yaml").metrics["b"].unit == "B"


def test_an_endless_or_huge_file_is_no_result(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(2**31 + 1)
    for path, message in ((tmp_path / "huge.json", "limit is 2 GiB"), ("/dev/zero", "not JSON")):
        with pytest.raises(UsageError, match=message):
            perfctr.load(path)


def test_a_joint_metric_that_no_group_could_complete_is_pointed_out(tmp_path):
    joint = "joint_metrics:\n  good: rate / energy / dp_flops\n  bad: rate / dp_flosp\n"
    (tmp_path / "g.yaml").write_text(GROUP + joint)
    (warning,) = unknown_joint_names(find_groups([str(tmp_path / "g.yaml")]))
    assert "'dp_flosp'. Did you mean dp_flops?" in warning


@pytest.mark.parametrize(
    ("arguments", "nearest"),
    [
        ("-g FLOPS_DB true", "FLOPS_DP"),
        ("-g TIME --kernel true", "--kernels"),
        ("-g TIME -o r.htlm true", ".html"),
        ("compare a b --fail-iff x", "--fail-if"),
        ("calibrat", "calibrate"),
        ("predcit r.json --on H200", "predict"),
    ],
)
def test_a_mistyped_word_suggests_the_nearest(host, arguments, nearest):
    run = host.run(*arguments.split())
    assert (run.status, f"Did you mean {nearest}?" in run.stderr) == (2, True), run.stderr


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("perfctr ca", ["calibrate"]),
        ("perfctr -g FLOPS_", ["FLOPS_DP", "FLOPS_HP", "FLOPS_SP"]),
        ("perfctr -g MEM,EN", ["MEM,ENERGY"]),
        ("perfctr -g MEM --rep", ["--replay"]),
        ("perfctr predict r.json --on H", ["H100", "H200"]),
        ("perfctr compare --fa", ["--fail-if"]),
        ("perfctr report not-a", ["not-a-library"]),
    ],
)
def test_bash_completes_words(host, line, expected):
    script = f"""
        perfctr() {{ {" ".join(PERFCTR)} "$@"; }}
        eval "$(perfctr config --completion bash)"
        COMP_LINE='{line}' COMP_POINT={len(line)} COMP_TYPE=9 _python_argcomplete perfctr
        echo "${{COMPREPLY[@]}}"
    """
    done = subprocess.run(
        ["bash", "-c", script],
        env=host.environment,
        cwd=host.folder,
        capture_output=True,
        text=True,
    )
    assert sorted(done.stdout.split()) == expected, done.stderr


def test_temporary_files_are_private_whatever_the_umask(fake):
    code = """
        import pathlib
        gpu.use()
        with region("../../escape"): gpu.launch()
        for variable in ("TMPDIR", "XDG_CACHE_HOME"):
            for path in pathlib.Path(os.environ[variable]).iterdir():
                print(oct(path.stat().st_mode & 0o77))
    """
    before = os.umask(0)
    try:
        run = fake.python("-g MEM", code)
    finally:
        os.umask(before)
    assert run.stdout.split() == ["0o0", "0o0"]
    assert run["../../escape"].calls == 1
    assert not list(fake.folder.parent.rglob("escape*"))


def test_no_command_lets_a_name_steer_a_terminal_or_a_spreadsheet(host):
    text = (TESTS / "data/workloads/h100.json").read_text()
    for old in ('"gather"', '"Flop rate"', '"flop/B"'):
        text = text.replace(old, json.dumps(f"=1+{len(old)}\x1b[2J\x9b\u202e"))
    (host.folder / "r.json").write_text(text)
    for command in ("report r.json", "compare r.json r.json --full", "predict r.json --on H200"):
        table, rows = (host.run(*command.split(), *extra).stdout for extra in ([], ["-O"]))
        assert "=1+8\\x1b[2J" in table
        assert all(line.isprintable() for line in (table + rows).split("\n"))
        assert "'=1+8" in rows
        assert not any(
            cell.startswith("=") for line in rows.split("\n") for cell in line.split(",")
        )
