"""PyTorch, CuPy, JAX and Triton."""

import subprocess

import pytest

pytestmark = pytest.mark.gpu
BF16 = "sm__ops_path_tensor_src_bf16_dst_fp32.sum"


def test_an_unmodified_pytorch_script_with_nvtx_ranges(card, right):
    pytest.importorskip("torch")
    steps, batch, width, layers = 400, 4096, 2048, 4
    card.prelude = ""
    script = card.script(f"""
        import torch
        from torch import nn
        from torch.cuda import nvtx
        torch.manual_seed(0)
        blocks = [(nn.Linear({width}, {width}), nn.GELU()) for _ in range({layers})]
        model = nn.Sequential(*sum(blocks, ())).to("cuda", torch.bfloat16)
        optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
        inputs = torch.randn({batch}, {width}, device="cuda", dtype=torch.bfloat16)
        for _ in range({steps}):
            with nvtx.range("forward"):
                loss = (model(inputs).float() - inputs).square().mean()
            with nvtx.range("backward"):
                loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        print(loss.item().hex())
    """)
    loss = subprocess.check_output(script, text=True)
    product = steps * 2 * batch * width**2
    run = card.measure("-g TENSOR --nvtx", *script, marked=False)
    right("forward", run["forward"]["tensor_flops"], product * layers)
    # The first layer's input needs no gradient.
    right("backward", run["backward"]["tensor_flops"], product * (2 * layers - 1), 0.01)
    whole = card.measure(f"-g {BF16}", *script, marked=False)
    right("no ranges", whole["total"][BF16], product * (3 * layers - 1))
    assert run.stdout == whole.stdout == loss


def test_a_cupy_kernel(card):
    pytest.importorskip("cupy")
    code = """
        import cupy
        from cupy.cuda import nvtx
        axpy = cupy.ElementwiseKernel("T x", "T y", "y = fma(x, 3.0, y)", "axpy")
        x, y = cupy.ones(2**24), cupy.ones(2**24)
        for _ in range(10):
            nvtx.RangePush("update")
            axpy(x, y)
            nvtx.RangePop()
    """
    result = card.python("-g FLOPS_DP --nvtx --kernels", code).result
    (kernel,) = result.kernels("update")
    assert "axpy" in kernel.name
    assert kernel["dp_flops"].value == result["update"]["dp_flops"].value
    assert kernel["dp_flops"].value == pytest.approx(10 * 2 * 2**24, rel=0.01)


def test_a_jax_matrix_product(card, within):
    pytest.importorskip("jax")
    code = """
        import jax, jax.numpy as jnp
        a, b = jnp.ones((4096, 2048), jnp.bfloat16), jnp.ones((2048, 1024), jnp.bfloat16)
        product = jax.jit(jnp.matmul)
        product(a, b).block_until_ready()
        for _ in range(40):
            with region("product"):
                product(a, b).block_until_ready()
    """
    run = card.python("-g TENSOR", code, XLA_PYTHON_CLIENT_PREALLOCATE="false")
    within("flops", run["product"]["tensor_flops"], 40 * 2 * 4096 * 2048 * 1024, 0.01)


def test_a_triton_kernel_with_no_markers(card, within):
    pytest.importorskip("triton")
    code = """
        import torch, triton, triton.language as tl

        @triton.jit
        def add(x, y, out, BLOCK: tl.constexpr):
            at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            tl.store(out + at, tl.load(x + at) + tl.load(y + at))

        x, y, out = (torch.ones(2**28, device="cuda") for _ in range(3))
        for _ in range(10):
            add[(2**18,)](x, y, out, 1024)
    """
    add = card.python("-g FLOPS_SP,MEM", code, marked=False)["add"]
    assert add.calls == 10
    within("flops", add["sp_flops"], 10 * 2**28, 0.01)
    within("read", add["dram_read_bytes"], 10 * 2 * 2**30, 0.01)


def test_torch_compile_and_data_loader_workers(card, within):
    pytest.importorskip("torch")
    code = """
        import torch

        class Rows(torch.utils.data.Dataset):
            def __len__(self):
                return 20

            @region("load")
            def __getitem__(self, index):
                return torch.ones(1024, 1024, dtype=torch.bfloat16)

        def inner(x):
            marker.start("inside")
            x = x @ x
            marker.stop("inside")
            return x @ x

        def whole(x):
            with region("left out"):
                return x @ x

        split, single = torch.compile(inner), torch.compile(whole, fullgraph=True)
        warm = torch.ones(1024, 1024, dtype=torch.bfloat16, device="cuda")
        split(warm), single(warm)
        marker.reset("inside")
        for rows in torch.utils.data.DataLoader(Rows(), batch_size=None, num_workers=2):
            rows = rows.cuda()
            with region("split"):
                split(rows)
            with region("single"):
                single(rows)
    """
    # Twenty kernels of 5 us are too few for samples of 250 us to tell apart.
    result = card.python(
        f"-g {BF16} --counting windows", code, TORCHINDUCTOR_COMPILE_THREADS=1
    ).result
    assert (result["load"].calls, result["load"].processes) == (20, 2)
    for name, products in (("inside", 1), ("split", 2), ("single", 1)):
        within(name, result[name][BF16], 20 * products * 2 * 1024**3, 0.01)


def test_beside_torch_profiler(card, within):
    pytest.importorskip("torch")
    code = """
        import torch
        x = torch.ones(2**27, dtype=torch.float64, device="cuda")
        with torch.profiler.profile() :
            for _ in range(10):
                with region("scale"):
                    x.mul_(1.5)
            torch.cuda.synchronize()
    """
    run = card.python("-g FLOPS_DP", code)
    within("flops", run["scale"]["dp_flops"], 10 * 2**27, 0.01)
    assert "torch.profiler ran beside perfctr" in run.stderr
