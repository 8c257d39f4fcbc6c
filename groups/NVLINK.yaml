name: NVLINK
summary: Traffic over NVLink
description: |
  Bytes that the GPU received and sent over all its NVLinks, with protocol overhead, from all
  processes. None during a multi-GPU exchange means that it goes over PCIe instead.
events:
  received: nvlrx__bytes.sum
  sent: nvltx__bytes.sum
headline: [nvlink_rx_bandwidth, nvlink_tx_bandwidth]
metrics:
  nvlink_rx_bytes: {label: Received, unit: B, formula: received}
  nvlink_tx_bytes: {label: Sent, unit: B, formula: sent}
  nvlink_rx_bandwidth: {label: Receive bandwidth, unit: B/s, formula: received / gpu_time}
  nvlink_tx_bandwidth: {label: Send bandwidth, unit: B/s, formula: sent / gpu_time}
variants:
  - lacks: nvlrx__bytes
    unsupported: it has no NVLink counters
