name: PCIE
summary: Traffic over PCIe
description: |
  Bytes that the GPU received and sent over PCIe, with protocol overhead, from all processes.
  A link carries about 32 GB/s each way at PCIe 4 x16, and 63 GB/s at PCIe 5. Far less during copies
  points to pageable host memory or small transfers.
events:
  received: pcie__read_bytes.sum
  sent: pcie__write_bytes.sum
headline: [pcie_read_bandwidth, pcie_write_bandwidth]
metrics:
  pcie_read_bytes: {label: Received, unit: B, formula: received}
  pcie_write_bytes: {label: Sent, unit: B, formula: sent}
  pcie_read_bandwidth: {label: Receive bandwidth, unit: B/s, formula: received / gpu_time}
  pcie_write_bandwidth: {label: Send bandwidth, unit: B/s, formula: sent / gpu_time}
variants:
  - lacks: pcie__read_bytes
    unsupported: it is built into the CPU's package and has no PCIe counters
