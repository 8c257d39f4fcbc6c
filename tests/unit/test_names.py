"""Long names are shortened so that they still differ."""

from perfctr.report.names import told_apart

KERNEL = (
    "at::native::vectorized_elementwise_kernel<{}, at::native::{}<float>, std::array<char*, 3ul> >"
)


def test_templates_keep_the_arguments_that_tell_them_apart():
    names = [KERNEL.format(*own) for own in ((4, "Add"), (4, "Multiply"), (8, "Add"))]
    assert told_apart(names, 50) == [
        "vectorized_elementwise_kernel<4, Add>",
        "vectorized_elementwise_kernel<4, Multiply>",
        "vectorized_elementwise_kernel<8>",
    ]
    assert told_apart(names[:1], 50) == ["vectorized_elementwise_kernel<...>"]


def test_names_differ_and_fit_at_every_width():
    names = [KERNEL.format(n, "Functor" * n) for n in range(9)] + ["<" * 99, "a<" + "," * 99, "x"]
    for width in range(12, 100):
        shown = told_apart(names, width)
        assert len(set(shown)) == len(names)
        assert max(map(len, shown)) <= width + len(" (9)")
