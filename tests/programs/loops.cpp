// A Kokkos program that knows nothing of perfctr.
#include <Kokkos_Core.hpp>
#include <cstdio>

int main(int argc, char **argv) {
    Kokkos::ScopeGuard kokkos(argc, argv);
    Kokkos::View<double *> x("x", 1000);
    double sum = 0;
    Kokkos::Profiling::pushRegion("solve");
    for (int step = 0; step < 3; step++) {
        Kokkos::parallel_for("fill", 1000, KOKKOS_LAMBDA(int i) { x(i) = i; });
        Kokkos::parallel_reduce("sum", 1000, KOKKOS_LAMBDA(int i, double &s) { s += x(i); }, sum);
    }
    Kokkos::parallel_scan("prefix", 1000, KOKKOS_LAMBDA(int i, double &s, bool) { s += x(i); });
    Kokkos::Profiling::popRegion();
    std::printf("%.0f\n", sum);
}
