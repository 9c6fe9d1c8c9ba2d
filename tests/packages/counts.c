// A program that is built against an installed libtracetap.
#include <tracetap.h>

static TRACETAP_PROBE(sold, "shop", "sold", "price:integer");

int main(void) {
  tracetap_start(NULL);
  for (int price = 1; price <= 3; price++) TRACETAP_FIRE(sold, tt_int(price));
}
