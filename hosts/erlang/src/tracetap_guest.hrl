%% Where the modules that a client has brought say that they were loaded from. Nobody can put a file there.
-define(GUEST, "/dev/null/tracetap-guest-").
