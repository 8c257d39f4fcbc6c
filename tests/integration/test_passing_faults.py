"""Faults that ordinary programs and command lines meet."""

import shlex

import pytest
from support import covers, right

from perfctr.model.secrets import masked

PRELUDE = """
        from upset import *
        SAMPLER = "sources.counters"
"""
BYTES = {"light": 1e9, "heavy": 2e10, "medium": 5e9}
SECRET = "0a1b2c3d4e" * 4


def three_regions(fake, seconds, calls=1, late=0):
    """One after another, each for that long."""
    code = f"""
        gpu.use()
        for name, size in {BYTES}.items():
            for _ in range({calls}):
                with region(name): gpu.launch({seconds / calls}, read=size / {calls})
        gpu.sync()
    """
    return fake.python("-g MEM", code, FAKE_LATE_US=late)


@pytest.mark.parametrize(("seconds", "calls"), [(0.03, 1), (0.05, 1), (0.03, 10)])
def test_regions_of_one_length_keep_their_counts_when_the_clocks_agree(fake, seconds, calls):
    run = three_regions(fake, seconds, calls)
    for name, size in BYTES.items():
        assert covers(run[name]["dram_read_bytes"], size, slack=0.02), run[name]["dram_read_bytes"]


@pytest.mark.parametrize(
    ("seconds", "late"), [(0.03, 20_000), (0.1, 10_000), (0.1, 40_000), (0.1, -40_000)]
)
def test_a_far_offset_in_a_short_run_is_found_or_in_the_interval(fake, seconds, late):
    run = three_regions(fake, seconds, late=late)
    for name, size in BYTES.items():
        value = run[name]["dram_read_bytes"]
        assert covers(value, size, slack=0.005, width=100), value


def test_fp32_flops_that_lie_only_in_a_gap_are_in_the_interval(fake):
    """Every kernel works out addresses on their pipe, so that it is never quite idle."""
    code = """
        gpu.use()
        with region("job"):
            gpu.launch(0.3, read=1e9); gpu.sync(); time.sleep(0.3)
            send("STOP", sampler := helper(SAMPLER))
            gpu.launch(0.2, ffma=1e10, kernel=3); gpu.sync()
            send("KILL", sampler)
            gpu.launch(1.5, read=1e9); gpu.sync()
    """
    flops = fake.python("-g FLOPS_SP", PRELUDE + code, FAKE_PEAK_G=2)["job"]["sp_flops"]
    assert flops.ends[0] <= 2e10 <= flops.ends[1], flops


def test_a_sampler_that_is_waiting_for_its_restart_does_not_fail_the_run(fake):
    code = """
        gpu.use()
        steps("before", 60)
        for _ in range(6):
            send("KILL", sampler := helper(SAMPLER))
            while sampler in processes():
                time.sleep(0.01)
    """
    right(fake.python("-g MEM", PRELUDE + code)["before"]["dram_read_bytes"], 6e10)


@pytest.mark.parametrize(
    "line",
    [
        "bash -c 'wandb login @@ && python train.py'",
        "bash -c 'curl -su me:@@ https://host/data && python train.py'",
        "env OTEL_EXPORTER_OTLP_HEADERS='Authorization=Bearer @@' python train.py",
        "bash -c 'aws configure set aws_secret_access_key @@ && python train.py'",
        "python train.py --s3-key wJalrXUtnFEMI/K7MDENG/@@",
        "python train.py --groq-key gsk_@@",
    ],
)
def test_a_secret_in_a_common_line_is_masked(line):
    assert SECRET not in " ".join(masked(shlex.split(line.replace("@@", SECRET))))


@pytest.mark.parametrize(
    "line",
    [
        "lm_eval --model_args pretrained=llama,token=@@,dtype=bfloat16,parallelize=True",
        "srun --export=ALL,HF_TOKEN=@@,NCCL_DEBUG=INFO python train.py",
    ],
)
def test_the_settings_that_follow_a_secret_in_a_list_stay(line):
    command = shlex.split(line.replace("@@", "hf_" + SECRET))
    assert masked(command) == shlex.split(line.replace("@@", "***"))


@pytest.mark.parametrize(
    "line",
    [
        "python train.py --mm_use_im_patch_token False --use_auth_token True",
        "python bench.py --input-token 128 --max-output-token 256 --n_token 267735",
        "python textual_inversion.py --initializer_token toy",
        "bash -c 'python train.py --use_auth_token > log.txt'",
        "bash -c 'apptainer exec --nv -B /data/secrets:/secrets image python train.py --lr 3'",
    ],
)
def test_ordinary_arguments_beside_a_word_for_a_secret_stay(line):
    assert masked(shlex.split(line)) == shlex.split(line)
