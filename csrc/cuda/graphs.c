#include "graphs.h"

#include "vendor.h"

static unsigned own; /* that were made only to be asked for their numbers */

/* The driver numbers all of a process's graphs, from 1. Returns 0 if it does not say. */
static uint32_t next_number(void) {
    CUgraph graph;
    uint32_t number;
    if (driver.GraphCreate(&graph, 0))
        return 0;
    own++;
    const CUptiResult result = cupti.GetGraphId(graph, &number);
    driver.GraphDestroy(graph);
    return result ? 0 : number;
}

int graphs_made(void) {
    const uint32_t number = next_number() ?: next_number();
    return number && number >= own ? (int)(number - own) : -1;
}
