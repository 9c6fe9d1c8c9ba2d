# libtracetap, its headers and its pkg-config file, laid out in the release folder as under a prefix.

C_HOST := $(addprefix $(RELEASE)/,lib/libtracetap.so lib/pkgconfig/tracetap.pc include/tracetap.h include/tracetap_backend.h)
# For what is built into a folder beside lib.
C_LINK = -I hosts/c/include -L $(RELEASE)/lib -Wl,-rpath,'$$ORIGIN/../lib' -ltracetap

.PHONY: c-host

build: c-host

c-host: native $(C_HOST)
	@cp -u --remove-destination $(RELEASE)/libtracetap_c.so $(RELEASE)/lib/libtracetap.so.1

$(RELEASE)/lib/libtracetap.so: | native
	@ln -sf libtracetap.so.1 $@

$(RELEASE)/lib/pkgconfig/tracetap.pc: hosts/c/tracetap.pc.in Cargo.toml
	@mkdir -p $(@D)
	@sed "s/@VERSION@/$$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)/" $< >$@

$(RELEASE)/include/tracetap.h: hosts/c/include/tracetap.h
	@install -Dm 644 $< $@

$(RELEASE)/include/tracetap_backend.h: abi/include/tracetap_backend.h
	@install -Dm 644 $< $@
