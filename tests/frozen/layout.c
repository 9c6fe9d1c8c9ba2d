// Prints the layout of what `listed.h` lists, which the test writes from a header.
#include <stdio.h>
#include <tracetap.h>

#define CONSTANT(name) printf(#name " %lld\n", (long long)(name));
#define STRUCT(type) printf(#type " %zu\n", sizeof(type));
#define MEMBER(type, member) printf(#type "." #member " %zu %zu\n", offsetof(type, member), sizeof(((type *)0)->member));

int main(void) {
#include "listed.h"
}
