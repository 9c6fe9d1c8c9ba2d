//! tracetap's backend that hands events to an Erlang process.
