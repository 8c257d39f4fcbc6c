/* The process's append-only record of the run. */
#pragma once

#include <stdbool.h>

#include "records.h"

/* All of these are thread-safe. The journal is created by the first write. */
void journal_write(const void *record);
/* A loop makes millions of polls a second, so those that follow each other become one record. */
void journal_write_poll(const struct call_record *poll);
void journal_write_text(struct heading_record heading, const char *text);
void journal_note(enum note_topic topic, int gpu, int code, const char *text);
void journal_note_once(bool *said, enum note_topic topic, int code);
void journal_close(void);

/* In the child of a fork: lets go of the parent's file. */
void journal_forget(void);
