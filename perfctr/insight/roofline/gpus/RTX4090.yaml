format: 1
name: NVIDIA GeForce RTX 4090
source: datasheet
origin: published dense peaks, not measured, with FP32 sums
sm_count: 128
clock: 2.52e9
dram_bandwidth: 1.008e12
fp64_rate: 1.29e12
fp32_rate: 82.6e12
fp16_rate: 82.6e12
tensor_tf32_rate: 82.6e12
tensor_bf16_rate: 165.2e12
tensor_fp16_rate: 165.2e12
tensor_fp8_rate: 330.3e12
tensor_int8_rate: 660.6e12
