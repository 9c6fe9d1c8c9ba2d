// C++, where a scope fires a call's probes, however it is left.

#include <tracetap.h>

#include <exception>
#include <stdexcept>
#include <string>
#include <thread>

namespace shop {

TRACETAP_PROBE(sold, "shop", "sold", "item:text, weight:any, paid:any");
tracetap_probe pack_probes[3];

struct Call {
  Call() { TRACETAP_FIRE(pack_probes[0]); }
  ~Call() { TRACETAP_FIRE(pack_probes[std::uncaught_exceptions() ? 2 : 1]); }
};

void pack(const std::string &item, int boxes) {
  Call call;
  if (boxes > 1) return pack(item, boxes - 1);
  if (item.empty()) throw std::invalid_argument("no item");
  TRACETAP_FIRE(sold, tracetap_span(TT_TEXT, item.data(), item.size()), tracetap_float(0.5), tracetap_bool(true));
}

}  // namespace shop

int main() {
  const tracetap_shape entry{sizeof entry, TT_ENTRY, "shop", "entry", "depth:integer"},
      end{sizeof end, TT_RETURN, "shop", "return", "depth:integer"},
      failure{sizeof failure, TT_EXCEPTION, "shop", "exception", "depth:integer"};
  const tracetap_shape *shapes[] = {&entry, &end, &failure, nullptr};
  if (!tracetap_declare(shop::pack_probes, "shop", "pack", shapes) || !tracetap_start(nullptr)) return 1;
  std::thread other(shop::pack, "tea", 2);
  try {
    shop::pack("", 3);
  } catch (const std::invalid_argument &) {
    shop::pack("tea", 1);
  }
  other.join();
}
