name: MANAGED
summary: Page faults of managed memory, their time, and the bytes that migrate
description: |
  From the driver's own counters, which are read every half millisecond. The time is that in which
  faults kept coming: those half milliseconds that had any. Bytes include prefetches, and leave out
  moves between GPUs.
headline: [page_fault_share, migrated_to_gpu_bytes, migrated_to_host_bytes]
metrics:
  gpu_page_faults: {label: GPU page faults, unit: "", formula: gpu_page_faults}
  page_fault_time: {label: Page fault time, unit: s, formula: page_fault_time}
  page_fault_share:
    {label: Share in page faults, unit: "%", at_most: 100, formula: 100 * page_fault_time / gpu_time}
  migrated_to_gpu_bytes: {label: Migrated to the GPU, unit: B, formula: migrated_to_gpu_bytes}
  migrated_to_host_bytes: {label: Migrated to the host, unit: B, formula: migrated_to_host_bytes}
