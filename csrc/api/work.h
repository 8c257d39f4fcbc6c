#pragma once

/* Forgets the units of work that have been named. */
void work_forget(void);
