# The programs that LTTng and bpftrace are timed on.

PEER := $(CFLAGS) -I benches/bridges benches/bridges/peer.c

.PHONY: peers-lint

bench: $(BENCH)/lttng_peer $(BENCH)/usdt_peer
lint: peers-lint

$(BENCH)/%_peer: benches/bridges/peer.c benches/bridges/fired.h | native
	@scripts/need bench
	$(CC) $(PEER) -D PEER_$* -o $@ -Wl,--as-needed -llttng-ust -ldl

peers-lint:
	for peer in lttng usdt; do $(CC) $(PEER) -D PEER_$$peer -fsyntax-only || exit; done
