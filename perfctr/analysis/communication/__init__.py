"""MPI calls: their totals by region, each rank's trace, and who waited for whom."""
