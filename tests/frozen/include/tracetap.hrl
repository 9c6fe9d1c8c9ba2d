%% Fires the probes that `tracetap_probe:declare/2' has declared.

-ifndef(TRACETAP_HRL).
-define(TRACETAP_HRL, true).

%% The key of the probe's persistent term. For literal names, the compiler works it out.
-define(TRACETAP_SWITCH(Provider, Name),
    erlang:list_to_atom("tracetap:" ++ erlang:atom_to_list(Provider) ++ ":" ++ erlang:atom_to_list(Name))
).

%% Whether some tracer wants the probe.
-define(TRACETAP_ENABLED(Provider, Name), persistent_term:get(?TRACETAP_SWITCH(Provider, Name), false)).

%% Fires the probe, and is `ok'. The list of arguments is evaluated only while the probe is wanted.
-define(TRACETAP_FIRE(Provider, Name, Arguments),
    case ?TRACETAP_ENABLED(Provider, Name) of
        false -> ok;
        true -> tracetap_probe:emit(?TRACETAP_SWITCH(Provider, Name), Arguments)
    end
).

-endif.
