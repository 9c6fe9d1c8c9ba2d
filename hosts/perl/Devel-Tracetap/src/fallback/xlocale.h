/* A perl that was built before glibc 2.26 asks for this header, which has since become part of locale.h. */
#include <locale.h>
