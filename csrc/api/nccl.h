/* NCCL's calls, from the payloads of the NVTX ranges around them. */
#pragma once

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>

/* NCCL describes each kind of payload before its first use. */
void nccl_learn_schema(const nvtxPayloadSchemaAttr_t *schema);

/* `function` is the range's name, or NULL at its end. */
void nccl_record(const char *function, const nvtxPayloadData_t *payloads, size_t count);
