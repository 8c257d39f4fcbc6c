format: 1
name: NVIDIA B200
source: datasheet
origin: published dense peaks, not measured, for an HGX board
sm_count: 148
clock: 1.965e9
dram_bandwidth: 7.7e12
fp64_rate: 37e12
fp32_rate: 75e12
tensor_fp64_rate: 37e12
tensor_tf32_rate: 1.1e15
tensor_bf16_rate: 2.25e15
tensor_fp16_rate: 2.25e15
tensor_fp8_rate: 4.5e15
tensor_int8_rate: 4.5e15
