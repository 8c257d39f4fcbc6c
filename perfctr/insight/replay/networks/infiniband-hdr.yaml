# Bandwidths are line rates. Latencies are round figures for such a fabric, and are not measured.
format: 1
name: InfiniBand HDR, with four GPUs a node
source: datasheet
ranks_per_node: 4
within_node: {latency: 2e-6, bandwidth: 300e9}  # NVLink 3, each way
between_nodes: {latency: 2e-6, bandwidth: 25e9}  # one adapter of 200 Gbit/s
