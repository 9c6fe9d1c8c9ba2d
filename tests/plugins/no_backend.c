// A library that is no backend, and ends any program that loads it.
#include <stdlib.h>

__attribute__((constructor)) static void explode(void) { abort(); }
