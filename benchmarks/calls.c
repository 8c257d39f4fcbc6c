/* calls COUNT SECONDS: that many calls on the fake GPU, of that mean length. Prints when it ends.
 */
#include <perfctr.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "fakegpu.h"

int main(int count, char **arguments) {
    if (count != 3)
        return 2;
    const double seconds = atof(arguments[2]);
    use_gpu();
    for (long left = atol(arguments[1]); left; left--) {
        const char *const name = left % 2 ? "a" : "b";
        perfctr_marker_start(name);
        launch(seconds * (0.5 + drand48()));
        perfctr_marker_stop(name);
        if (left % 500 == 1)
            cuCtxSynchronize();
    }
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    printf("%f\n", now.tv_sec + now.tv_nsec * 1e-9);
    return 0;
}
