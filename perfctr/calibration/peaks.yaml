name: PEAKS
summary: The most that the whole GPU can do in one cycle, dense, with FP32 sums
events:
  fp64: sm__sass_thread_inst_executed_op_dfma_pred_on.sum.peak_sustained
  fp32: sm__sass_thread_inst_executed_op_ffma_pred_on.sum.peak_sustained
  fp16: sm__sass_thread_inst_executed_op_hfma_pred_on.sum.peak_sustained
  issue: sm__inst_executed.sum.peak_sustained
  tensor_fp64: sm__ops_path_tensor_src_fp64.sum.peak_sustained
  tf32: sm__ops_path_tensor_src_tf32_dst_fp32_sparsity_off.sum.peak_sustained
  bf16: sm__ops_path_tensor_src_bf16_dst_fp32_sparsity_off.sum.peak_sustained
  tensor_fp16: sm__ops_path_tensor_src_fp16_dst_fp32_sparsity_off.sum.peak_sustained
  fp8: sm__ops_path_tensor_src_fp8_sparsity_off.sum.peak_sustained
  int8: sm__ops_path_tensor_src_int8_sparsity_off.sum.peak_sustained
  cycles: sm__cycles_elapsed.sum  # a pass needs something to count
metrics:  # each is named after the profile's key that it gives, times the clock
  fp64_peak: 2 * fp64
  fp32_peak: 2 * fp32
  fp16_rate: 4 * fp16
  issue_rate: issue
  tensor_fp64_rate: tensor_fp64
  tensor_tf32_rate: tf32
  tensor_bf16_rate: bf16
  tensor_fp16_rate: tensor_fp16
  tensor_fp8_rate: fp8
  tensor_int8_rate: int8
variants:
  - chips: [TU11*]
    events: {tensor_fp64: null, tf32: null, bf16: null, tensor_fp16: null, fp8: null, int8: null}
    metrics:
      tensor_fp64_rate: null
      tensor_tf32_rate: null
      tensor_bf16_rate: null
      tensor_fp16_rate: null
      tensor_fp8_rate: null
      tensor_int8_rate: null
  - has: sm__ops_path_tensor_src_fp16_bf16_tf32_dst_fp32  # Turing
    events:
      tensor_fp64: null
      tf32: null
      bf16: null
      tensor_fp16: sm__ops_path_tensor_src_fp16_bf16_tf32_dst_fp32.sum.peak_sustained
      fp8: null
      int8: sm__ops_path_tensor_src_int8.sum.peak_sustained
    metrics:
      {tensor_fp64_rate: null, tensor_tf32_rate: null, tensor_bf16_rate: null, tensor_fp8_rate: null}
  - lacks: [sm__ops_path_tensor_src_fp8, sm__ops_path_tensor_src_fp4_dst_fp32]  # Ampere
    events: {fp8: null}
    metrics: {tensor_fp8_rate: null}
  - has: sm__ops_path_tensor_op_hgmma_src_fp16  # Hopper
    events:
      tf32: sm__ops_path_tensor_op_hgmma_src_tf32_dst_fp32_sparsity_off.sum.peak_sustained
      bf16: sm__ops_path_tensor_op_hgmma_src_bf16_dst_fp32_sparsity_off.sum.peak_sustained
      tensor_fp16: sm__ops_path_tensor_op_hgmma_src_fp16_sparsity_off.sum.peak_sustained
      int8: sm__ops_path_tensor_op_igmma_src_int8_sparsity_off.sum.peak_sustained
  - has: sm__ops_path_tensor_op_utcqmma_src_fp4_fp6_fp8_dst_fp32  # GB100 and its kin
    events:
      tf32: sm__ops_path_tensor_op_utchmma_src_tf32_dst_fp32_sparsity_off.sum.peak_sustained
      bf16: sm__ops_path_tensor_op_utchmma_src_bf16_dst_fp32_sparsity_off.sum.peak_sustained
      tensor_fp16: sm__ops_path_tensor_op_utchmma_src_fp16_dst_fp32_sparsity_off.sum.peak_sustained
      fp8: sm__ops_path_tensor_op_utcqmma_src_fp4_fp6_fp8_dst_fp32_sparsity_off.sum.peak_sustained
      int8: sm__ops_path_tensor_op_utcimma_src_int8_sparsity_off.sum.peak_sustained
  - has: sm__ops_path_tensor_op_utcqmma_src_fp8_dst_fp32  # GB110 and later
    events:
      tf32: sm__ops_path_tensor_op_utchmma_src_tf32_dst_fp32_sparsity_off.sum.peak_sustained
      bf16: sm__ops_path_tensor_op_utchmma_src_bf16_dst_fp32_sparsity_off.sum.peak_sustained
      tensor_fp16: sm__ops_path_tensor_op_utchmma_src_fp16_dst_fp32_sparsity_off.sum.peak_sustained
      fp8: sm__ops_path_tensor_op_utcqmma_src_fp8_dst_fp32_sparsity_off.sum.peak_sustained
      int8: sm__ops_path_tensor_op_imma_src_int8_sparsity_off.sum.peak_sustained
  - has: sm__ops_path_tensor_src_fp8_dst_fp32  # GB202 and its kin
    events:
      tf32: sm__ops_path_tensor_op_hmma_src_tf32_dst_fp32_sparsity_off.sum.peak_sustained
      bf16: sm__ops_path_tensor_op_hmma_src_bf16_dst_fp32_sparsity_off.sum.peak_sustained
      tensor_fp16: sm__ops_path_tensor_op_hmma_src_fp16_dst_fp32_sparsity_off.sum.peak_sustained
      fp8: sm__ops_path_tensor_src_fp8_dst_fp32_sparsity_off.sum.peak_sustained
      int8: sm__ops_path_tensor_op_imma_src_int8_sparsity_off.sum.peak_sustained
