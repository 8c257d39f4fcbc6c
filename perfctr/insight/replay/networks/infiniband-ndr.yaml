# Bandwidths are line rates. Latencies are round figures for such a fabric, and are not measured.
format: 1
name: InfiniBand NDR, with four GPUs a node
source: datasheet
ranks_per_node: 4
within_node: {latency: 2e-6, bandwidth: 450e9}  # NVLink 4, each way
between_nodes: {latency: 2e-6, bandwidth: 200e9}  # four adapters of 400 Gbit/s
