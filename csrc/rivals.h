/* Notices torch.profiler, which gets no GPU activity while we are CUPTI's one subscriber. CUPTI
 * does not tell us of the refusal, so PyTorch is asked. Under the session lock. */
#pragma once

void rivals_find(void);
void rivals_check(void);
void rivals_forget(void);
