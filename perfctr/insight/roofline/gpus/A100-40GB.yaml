format: 1
name: NVIDIA A100-SXM4-40GB
source: datasheet
origin: published dense peaks, not measured
sm_count: 108
clock: 1.41e9
dram_bandwidth: 1.555e12
fp64_rate: 9.7e12
fp32_rate: 19.5e12
fp16_rate: 78e12
tensor_fp64_rate: 19.5e12
tensor_tf32_rate: 156e12
tensor_bf16_rate: 312e12
tensor_fp16_rate: 312e12
tensor_int8_rate: 624e12
