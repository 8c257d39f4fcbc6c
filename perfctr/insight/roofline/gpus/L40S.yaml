format: 1
name: NVIDIA L40S
source: datasheet
origin: published dense peaks, not measured
sm_count: 142
clock: 2.52e9
dram_bandwidth: 864e9
fp64_rate: 1.43e12
fp32_rate: 91.6e12
fp16_rate: 91.6e12
tensor_tf32_rate: 183e12
tensor_bf16_rate: 362e12
tensor_fp16_rate: 362e12
tensor_fp8_rate: 733e12
tensor_int8_rate: 733e12
