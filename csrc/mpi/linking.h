/* Finds the MPI's own functions behind ours, and puts ours in the way of others. */
#pragma once

/* The definition that the program would have got without this library, or NULL. */
void *linking_find(const char *symbol);

struct redirect {
    const char *symbol; /* NULL after the last */
    void *function;
};

/* Makes the objects that are loaded by now call these functions in place of the MPI's. */
void linking_redirect(const struct redirect *redirects);
