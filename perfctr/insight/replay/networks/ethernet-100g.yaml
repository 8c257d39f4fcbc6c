# Bandwidths are line rates. Latencies are round figures for such a fabric, and are not measured.
format: 1
name: 100 Gbit/s Ethernet over TCP, with four GPUs a node
source: datasheet
ranks_per_node: 4
within_node: {latency: 2e-6, bandwidth: 32e9}  # PCIe 4.0 x16
between_nodes: {latency: 20e-6, bandwidth: 12.5e9}  # one adapter
