/* Written for LIKWID. Build with -DPREFIX= one of the macros' prefixes. */
#include <likwid-marker.h>
#include <stdio.h>

#define JOIN(prefix, name) prefix##name
#define WITH(prefix, name) JOIN(prefix, name)
#define MARKER(name) WITH(PREFIX, name)

int main(void) {
    LIKWID_MARKER_INIT;
    MARKER(INIT);
    MARKER(THREADINIT);
    MARKER(REGISTER)("work");
    for (int call = 0; call < 5; call++) {
        if (call == 2)
            MARKER(RESET)("work");
        LIKWID_MARKER_START("host");
        MARKER(START)("work");
        MARKER(STOP)("work");
        LIKWID_MARKER_STOP("host");
    }
    MARKER(SWITCH);
    int gpus = 1, events = 1, count = -1;
    double value = -1, *values = &value, time = -1;
    MARKER(GET)("work", &gpus, &events, &values, &time, &count);
    printf("%d %d %g %d %d\n", gpus, events, *values, time > 0, count);
    MARKER(WRITE_FILE)("markers.csv");
    MARKER(CLOSE);
    return 0;
}
