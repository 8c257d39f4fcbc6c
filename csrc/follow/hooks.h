/* CUPTI callbacks, which tell us of contexts, stream captures and work. Under the session lock. */
#pragma once

void hooks_install(void);

/* For a process in which CUDA may have started already, or may have no driver. */
void hooks_install_late(void);

/* Not under the lock: CUPTI may wait for callbacks that are waiting for it. */
void hooks_remove(void);
