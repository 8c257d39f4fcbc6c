/* Journals what a call has sent, received and completed. */
#pragma once

#include "arguments.h"

/* Before the call. */
bool parts_want_statuses(const struct call *call);

/* After a call that has succeeded, under the lock in call.c. False if something is left out. */
bool parts_journal(const struct call *call);
