#include "streams.h"

static bool has_other(struct stream_use use, const void *stream) {
    return use.count == SEVERAL_STREAMS || (use.count == ONE_STREAM && use.stream != stream);
}

bool streams_launch(struct streams *s, const void *stream, uint64_t segment) {
    if (segment != s->segment)
        s->before_marker = s->so_far;
    s->segment = segment;
    s->so_far.count = has_other(s->so_far, stream) ? SEVERAL_STREAMS : ONE_STREAM;
    s->so_far.stream = stream;
    return has_other(s->before_marker, stream);
}
