# The Elixir modules, as an application beside the Erlang one. They are built where there is an Elixir.

HAS_ELIXIR := $(shell command -v elixirc)
ELIXIR_SOURCES := $(shell find hosts/erlang/elixir/lib -name '*.ex')
ELIXIR_APP := $(LIB)/tracetap_elixir/ebin/tracetap_elixir.app

.PHONY: lint-elixir

erlang-host: $(if $(HAS_ELIXIR),$(ELIXIR_APP))

$(ELIXIR_APP): hosts/erlang/elixir/tracetap_elixir.app.src $(ELIXIR_SOURCES) $(BEAMS)
	@rm -rf $(@D) && mkdir -p $(@D)
	ERL_LIBS= elixirc $(if $(STRICT),--warnings-as-errors) -pa $(APP)/ebin -o $(@D) $(ELIXIR_SOURCES)
	sed "s/{modules, \[\]}/{modules, [$$(basename -s .beam $(@D)/*.beam | sed "s/.*/'&'/" | paste -sd,)]}/" $< >$@

lint: lint-elixir

lint-elixir:
	mix format --check-formatted mix.exs $(ELIXIR_SOURCES) $(wildcard tests/elixir/*.ex tests/elixir/*.exs)
