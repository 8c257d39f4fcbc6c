/* Programs include this for LIKWID's markers. The rest of LIKWID's API is not here, so LIKWID's own
 * header is used where there is one. */
#if __has_include_next(<likwid.h>)
#pragma GCC system_header
#include_next <likwid.h>
#endif

#include <likwid-marker.h>
