// A library that has a probe, for a program to unload.

#include <tracetap.h>

static TRACETAP_PROBE(used, "plugin", "used", NULL);

void use(void) { TRACETAP_FIRE(used); }
