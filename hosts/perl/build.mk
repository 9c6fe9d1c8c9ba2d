# The Perl host: its library, its distribution, and the shim for the perl on the path. Any other perl
# builds its own shim when it is first traced.

PERL_HOME := $(LIB)/perl
PERL_DIST := $(addprefix hosts/perl/Devel-Tracetap/,$(file <hosts/perl/Devel-Tracetap/MANIFEST))
PERL_BOOT := $(shell find hosts/perl/boot -type f)
PERL_CORE = $$($(1) -MConfig -e 'print "-isystem $$Config{archlibexp}/CORE $$Config{ccflags}" =~ s/--sysroot[= ]\S+//gr')

.PHONY: perl-files perl-host perl-lint perl-tarball

build: perl-host
dist: perl-tarball
lint: perl-lint
bench-files: $(BENCH)/perl_floor.so

perl-files: native $(PERL_HOME)/Devel-Tracetap/MANIFEST $(PERL_BOOT:hosts/perl/boot/%=$(PERL_HOME)/%)
	@cp -u --remove-destination $(RELEASE)/libtracetap_perl.so $(PERL_HOME)

perl-host: perl-files
	@perl -I$(PERL_HOME) -MDevel::Tracetap -e1 || echo 'Perl cannot be traced until that is mended; the rest is built.'

# A shim that is older than this file is built again.
$(PERL_HOME)/Devel-Tracetap/MANIFEST: $(PERL_DIST)
	@mkdir -p $(@D) $(PERL_HOME)/Devel
	@cp hosts/perl/Devel-Tracetap/lib/Devel/Tracetap.pm $(PERL_HOME)/Devel
	@cd hosts/perl/Devel-Tracetap && xargs cp --parents -t '$(abspath $(@D))' <MANIFEST

$(PERL_HOME)/%: hosts/perl/boot/%
	@install -D -m 644 $< $@

perl-tarball: dist-build
	rm -rf $(DIST_BUILD)/perl && cp -r $(DIST_BUILD)/release/lib/perl/Devel-Tracetap $(DIST_BUILD)/perl
	cd $(DIST_BUILD)/perl && install -D -t native ../release/lib/{perl,tracetap/priv}/*.so && rm native/*_erlang.so && \
	  cp ../release/THIRD-PARTY-LICENSES . && echo THIRD-PARTY-LICENSES >>MANIFEST && perl Makefile.PL && make dist
	install -D -m 644 -t $(DIST) $(DIST_BUILD)/perl/*.tar.gz

$(BENCH)/perl_floor.so: benches/perl/floor.c | native
	$(CC) $(CFLAGS) -shared -o $@ $< $(call PERL_CORE,perl)

perl-lint:
	perlcritic --quiet --profile hosts/perl/perlcriticrc hosts/perl benches/perl tests/frozen tests/perl
	cd hosts/perl/Devel-Tracetap && set -o pipefail && \
	  perl -MExtUtils::ParseXS -e 'ExtUtils::ParseXS->new->process_file(filename => "Tracetap.xs")' | \
	  $(CC) $(CFLAGS) -I . -c -o $(abspath $(RELEASE))/shim-lint.o -x c - $(call PERL_CORE,perl)
