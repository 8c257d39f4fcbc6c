/* Notices torch.profiler, which gets no GPU activity while we are CUPTI's one subscriber. CUPTI
 * does not tell us of the refusal, so PyTorch is asked. All but rivals_seen run under the session
 * lock. */
#pragma once

#include <stdbool.h>

void rivals_find(void);
void rivals_check(void);
bool rivals_seen(void);
void rivals_forget(void);
